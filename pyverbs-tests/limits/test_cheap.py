# SPDX-License-Identifier: GPL-2.0
"""The limits that the own suite checks too."""

from own.test_limits import Limits

__all__ = ["Limits"]
