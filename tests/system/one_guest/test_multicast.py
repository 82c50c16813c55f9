# SPDX-License-Identifier: GPL-2.0
"""Multicast between namespaces. Attaching a QP joins the group at the IP level too."""

import case
import hosts

GROUPS = {4: "233.252.0.1", 6: "ff0e::db8:0:1"}
DATAGRAMS = 16


class Multicast(case.BetweenNamespaces):
    def command(self, role, host, version):
        return (f"{case.PROGRAMS}/multicast {role} {host.device} {host.addresses[version]} "
                f"{GROUPS[version]}")

    def attach(self, version):
        receiver = self.server.start(self.command("receive", self.server, version))
        self.enterContext(receiver).expect("attached")
        return receiver

    def joined(self, version):
        return GROUPS[version] in self.server.run(f"ip maddr show dev {self.server.netdev}").split()

    @case.on_both_ip_versions
    def test_every_member_receives(self, version):
        self.assertFalse(self.joined(version))
        receivers = [self.attach(version), self.attach(version)]
        self.assertTrue(self.joined(version))
        with self.carried_by_link(DATAGRAMS):
            self.client.run(self.command("send", self.client, version))
            for receiver in receivers:
                self.assertIn(f"verified {DATAGRAMS} datagrams", receiver.finish())
        self.assertFalse(self.joined(version))

    @case.on_both_ip_versions
    def test_group_is_left_when_its_last_member_dies(self, version):
        first, second = self.attach(version), self.attach(version)
        self.kill_and_wait(first, qps_left=1)
        self.assertTrue(self.joined(version))
        self.kill_and_wait(second, qps_left=0)
        self.assertFalse(self.joined(version))

    def kill_and_wait(self, receiver, qps_left):
        receiver.kill()
        qps = f"rdma resource show qp link {self.server.device}/1"
        hosts.eventually(lambda: self.server.run(qps).count("type UD") == qps_left, "the QP to go")
