# SPDX-License-Identifier: GPL-2.0
"""rsockets, through rdma-core's programs for it."""

import case
from app import MIB, App, rdma_listener


class Rsockets(App):
    @case.for_each(rstream_ipv4=("rstream", 4), rstream_ipv6=("rstream", 6),
                   riostream=("riostream", 4))
    def test_verified(self, program, version):
        size, count, rounds = 70001, 8, 4
        with self.carrying(count * rounds, size * count * rounds):
            outputs = self.run_pair(
                lambda host, port, server: f"{program} -T verify -S {size} -C {count} -I {rounds} "
                f"-p {port} {'-s' if server else '-b'} {self.server.addresses[version]}",
                version, rdma_listener)
        for output in outputs:
            self.assertRegex(output, rf"\Aname .*\ncustom +68k +{count} +{rounds} .*\n\Z")

    def test_rcopy(self):
        size, port = 4 * MIB, next(case.tcp_ports)
        sent = self.client.run(f"head -c {size} /dev/urandom | tee /tmp/sent | cksum")
        self.daemon(self.server, f"rcopy -p {port}", rdma_listener(port))
        with self.carrying(size // MIB, size):
            self.client.run(f"rcopy /tmp/sent {self.server.addresses[4]}:/tmp/copy -p {port}")
        self.assertEqual(self.server.run("cksum < /tmp/copy && rm /tmp/copy"), sent)
