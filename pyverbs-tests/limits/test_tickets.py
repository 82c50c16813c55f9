# SPDX-License-Identifier: GPL-2.0
"""The longest READ whose answer the device keeps."""

import pyverbs.enums as e
import softhca

from own import tickets
from own.requests import READ


class Once(tickets.TicketRig):
    def test_longest_read(self):
        self.spend(self.arm(self.buffer(softhca.MAX_ONCE_READ)), READ,
                   self.pair(path_mtu=e.IBV_MTU_4096))
