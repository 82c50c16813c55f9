# SPDX-License-Identifier: GPL-2.0
"""qperf. Without rdma_cm it addresses by LID, which RoCE hasn't got, and that leaves it RC."""

import re

import case
from app import App

# Of these, only the last two check their data.
TESTS = ("rc_bi_bw", "rc_rdma_read_bw", "rc_rdma_write_poll_lat",
         "ver_rc_compare_swap", "ver_rc_fetch_add")


class Qperf(App):
    def test_rc(self):
        port = next(case.tcp_ports)
        self.daemon(self.server, f"qperf -lp {port}", f"ss -ltn | grep -q ':{port} '")
        for test in TESTS:
            with self.carrying(10):
                output = self.client.run(
                    f"qperf {self.server.addresses[4]} -lp {port} -cm1 -t 1 {test}")
            self.assertRegex(output, re.compile(rf"\A{test}:\n +\w+ += +[\d.,]*[1-9].*\n\Z"))
