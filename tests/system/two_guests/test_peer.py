# SPDX-License-Identifier: GPL-2.0
"""Real programs between two guests. With the kernel's rxe in the peer, this is interoperation."""

import case
import hosts
from netem import Netem
from nvme import NvmeOverFabrics
from workloads import StockPrograms, VerifiedData


class Guests(StockPrograms, VerifiedData, NvmeOverFabrics, Netem, case.Case):
    @classmethod
    def setUpClass(cls):
        cls.server = hosts.peer()

    def test_nvme_as_target(self):
        self.check_nvme(self.server, self.client)

    def test_psn_wrap(self):
        with self.carried_by_link(200):
            self.exchange(4, f"-P {2**24 - 200}")

    def test_reads_and_writes_under_loss(self):
        self.exchange_under_loss(4, "-b 100001 -n 4")
