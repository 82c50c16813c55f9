# SPDX-License-Identifier: GPL-2.0
"""Packets go through the stack in batches, unless told not to, and never past the firewall."""

from pathlib import Path

import case
from tap import Tap, udp_header

BULK = f"-m 4096 -b {128 << 10}"
LONGEST_PACKET = 4096 + 96
BATCH = f"udp dport 4791 meta length gt {LONGEST_PACKET}"


class Batches(case.BetweenNamespaces):
    def setUp(self):
        super().setUp()
        self.limit_segments(65535)

    def limit_segments(self, count):
        for host in (self.client, self.server):
            host.run(f"ip link set {host.netdev} gso_max_segs {count}")

    def datagrams(self, version):
        tap = Tap(self, self.server)
        self.exchange(version, BULK)
        return tap.packets(version)

    def assert_single(self, datagrams):
        self.assertLessEqual(max(map(len, datagrams)), LONGEST_PACKET)
        self.assertEqual({udp_header(each)[3] for each in datagrams}, {0})

    @case.on_both_ip_versions
    def test_arrive_whole(self, version):
        self.assertGreater(max(map(len, self.datagrams(version))), 8 * 4096)

    def test_switch(self):
        for host in (self.client, self.server):
            switch = Path(f"/sys/class/infiniband/{host.device}/batch")
            self.assertEqual(switch.read_text(), "1\n")
            self.assertRaises(OSError, switch.write_text, "sometimes")
            switch.write_text("0")
            self.addCleanup(switch.write_text, "1")
        self.assert_single(self.datagrams(4))

    def test_limit_of_the_interface(self):
        self.limit_segments(1)
        self.assert_single(self.datagrams(4))

    def test_firewall_sees_them(self):
        self.server.run("nft 'add table inet wall; "
                        "add chain inet wall in { type filter hook input priority 1000; }; "
                        f"add rule inet wall in {BATCH} counter'")
        self.addCleanup(self.server.run, "nft delete table inet wall")
        self.exchange(4, BULK)
        self.assertRegex(self.server.run("nft list table inet wall"), "counter packets [1-9]")
