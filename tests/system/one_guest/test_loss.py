# SPDX-License-Identifier: GPL-2.0
"""Every byte of every RC operation is right on a link that loses, reorders and damages packets."""

import json

import case
from case import for_each, on_both_ip_versions

LOSS = "loss 5% delay 2ms reorder 25% 50%"


class BadLink(case.BetweenNamespaces):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        # A lost ARP request would stall everything for a second, and test nothing of ours.
        for host, other, mac in ((cls.client, cls.server, 2), (cls.server, cls.client, 1)):
            for address in other.addresses.values():
                host.run(f"ip neighbour replace {address} lladdr 02:00:00:00:00:0{mac} "
                         f"dev {host.netdev} nud permanent")

    def spoil(self, how):
        """Spoil UDP alone, in both directions, and so not the test's own TCP connection."""
        for host in (self.client, self.server):
            udp = f"filter add dev {host.netdev} parent 1: protocol"
            host.run(f"""tc -batch - <<END
                qdisc add dev {host.netdev} root handle 1: prio
                qdisc add dev {host.netdev} parent 1:3 handle 30: netem limit 10000 {how}
                {udp} ip prio 1 u32 match ip protocol 17 0xff flowid 1:3
                {udp} ipv6 prio 2 u32 match ip6 protocol 17 0xff flowid 1:3\nEND""")
            self.addCleanup(host.run, f"tc qdisc delete dev {host.netdev} root")

    def netem_statistics(self):
        return [qdisc for host in (self.client, self.server)
                for qdisc in json.loads(host.run(f"tc -s -j qdisc show dev {host.netdev}"))
                if qdisc["kind"] == "netem"]

    def exchange_under_loss(self, version, options):
        self.spoil(LOSS)
        with self.carried_by_link(400):
            self.exchange(version, options)
        one_way, other_way = self.netem_statistics()
        self.assertGreater(min(one_way["drops"], other_way["drops"]), 0)

    @on_both_ip_versions
    def test_loss_and_reordering(self, version):
        self.exchange_under_loss(version, f"-n 4 -s {version}")

    def test_loss_and_reordering_at_mtu_4096(self):
        self.exchange_under_loss(4, "-n 4 -m 4096")

    # A round takes some 500 PSNs, so each of these wraps within a different request.
    @for_each(at_once=(1,), early=(37,), late=(333,))
    def test_loss_across_psn_wrap(self, psns_before):
        self.exchange_under_loss(4, f"-s {psns_before} -P {2**24 - psns_before}")

    @on_both_ip_versions
    def test_corruption_and_duplication(self, version):
        self.spoil("corrupt 3% duplicate 3%")
        with self.carried_by_link(400):
            self.exchange(version, "-n 2")
        for statistics in self.netem_statistics():
            self.assertGreater(statistics["packets"], 400)
