# SPDX-License-Identifier: GPL-2.0
"""Real programs on one device, over each link, and between two network namespaces."""

import re
import unittest

import case
from hosts import NATIVE
from nvme import NvmeOverFabrics
from workloads import ROUNDS, StockPrograms, VerifiedData, perftest

needs_xrc = unittest.skipUnless(NATIVE, "the stock provider has no XRC")


class Xrc:
    @needs_xrc
    def test_xsrq_pingpong(self):
        with self.carried_by_link(ROUNDS):
            outputs = self.run_pair(
                lambda host, port, server: f"ibv_xsrq_pingpong -d {host.device} -p {port} "
                f"-g {host.gid_index(4)} -n {ROUNDS} {server or ''}", 4)
        for output in outputs:
            self.assertIn("success", output)

    @needs_xrc
    def test_send_bw_on_xrc(self):
        self.perftest_on_xrc("send")

    @needs_xrc
    def test_write_bw_on_xrc(self):
        self.perftest_on_xrc("write")

    def perftest_on_xrc(self, operation):
        with self.carried_by_link(ROUNDS):
            client, _ = self.run_pair(perftest(f"ib_{operation}_bw", 4, f"-c XRC -n {ROUNDS}"), 4)
        self.assertRegex(client, re.compile(rf"#iterations.*\n +\d+ +{ROUNDS} +\d"))


class LocalLink(StockPrograms, VerifiedData, Xrc, NvmeOverFabrics, case.Case):
    link = "local"


class ForcedWire(StockPrograms, VerifiedData, Xrc, NvmeOverFabrics, case.OnForcedWire):
    pass


class Namespaces(StockPrograms, VerifiedData, case.BetweenNamespaces):
    pass
