# SPDX-License-Identifier: GPL-2.0
"""Spoiling the link between a Case's client and server."""

import json

LOSS = "loss 5% delay 2ms reorder 25% 50%"
# With these, LOSS strikes within the first ten frames. Batches can make do with so few frames that
# chance alone would now and then spare them all.
SEEDS = (1, 22)


def qdisc_statistics(host, netdev, kind):
    qdiscs = json.loads(host.run(f"tc -s -j qdisc show dev {netdev}"))
    return next(qdisc for qdisc in qdiscs if qdisc["kind"] == kind)


class Netem:
    def spoil(self, how, senders=None):
        """UDP alone, and so neither ARP nor the test's own TCP. By default, in both directions."""
        for host, seed in zip(senders or (self.client, self.server), SEEDS):
            udp = f"filter add dev {host.netdev} parent 1: protocol"
            netem = f"netem limit 10000 {how} seed {seed}"
            host.run(f"""tc -batch - <<END
                qdisc add dev {host.netdev} root handle 1: prio priomap {"1 " * 16}
                qdisc add dev {host.netdev} parent 1:3 handle 30: {netem}
                {udp} ip prio 1 u32 match ip protocol 17 0xff flowid 1:3
                {udp} ipv6 prio 2 u32 match ip6 protocol 17 0xff flowid 1:3\nEND""")
            self.addCleanup(host.run, f"tc qdisc delete dev {host.netdev} root")

    def netem_statistics(self):
        return [qdisc_statistics(host, host.netdev, "netem") for host in (self.client, self.server)]

    def assert_lost_both_ways(self):
        self.assertGreater(min(each["drops"] for each in self.netem_statistics()), 0)

    def exchange_under_loss(self, version, options):
        self.spoil(LOSS)
        with self.carried_by_link(400):
            self.exchange(version, options)
        self.assert_lost_both_ways()
