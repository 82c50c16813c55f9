# SPDX-License-Identifier: GPL-2.0
"""RDS. Its program has both sockets, so it stays in one guest."""

import unittest

from app import TWO_GUESTS, App
from own_guest import test_rds


@unittest.skipIf(TWO_GUESTS, "both ends are in one process")
class Rds(test_rds.Rds, App):
    pass
