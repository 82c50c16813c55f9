# SPDX-License-Identifier: GPL-2.0
"""Real programs between two guests. With the kernel's rxe in the peer, this is interoperation."""

import case
import hosts
from nvme import NvmeOverFabrics
from workloads import StockPrograms, VerifiedData


class Guests(StockPrograms, VerifiedData, NvmeOverFabrics, case.Case):
    @classmethod
    def setUpClass(cls):
        cls.server = hosts.peer()

    def test_nvme_as_target(self):
        self.check_nvme(self.server, self.client)

    def test_psn_wrap(self):
        with self.carried_by_link(200):
            self.exchange(4, f"-P {2**24 - 200}")
