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

    @case.for_each(ipv4=(4, 1024), ipv6=(6, 4096))
    def test_large_transfers(self, version, mtu):
        with self.carried_by_link(256):
            self.exchange(version, f"-m {mtu} -b {1 << 20}")

    def test_link_local(self):
        with self.carried_by_link(20):
            outputs = self.run_pair(
                lambda host, port, server: f"ibv_rc_pingpong -d {host.device} -p {port} -c -g 0 "
                f"-s 65536 -n 20 {server or ''}", 4)
        for output in outputs:
            self.assertRegex(output, "(?s)remote address.*GID fe80::.*20 iters in")
            self.assertNotIn("invalid data", output)

    def test_psn_wrap(self):
        with self.carried_by_link(200):
            self.exchange(4, f"-P {2**24 - 200}")

    def test_reads_and_writes_under_loss(self):
        self.exchange_under_loss(4, "-b 100001 -n 4")
