# SPDX-License-Identifier: GPL-2.0
"""Every byte of every RC operation is right on a link that loses, reorders and damages packets."""

import case
import hosts
from case import for_each, on_both_ip_versions
from jobs import SLOWDOWN
from netem import Netem, qdisc_statistics


class BadLink(Netem, case.BetweenNamespaces):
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


class Bottleneck(case.Case):
    """A slow switch port, whose short queue drops the tail of a burst without telling anyone."""

    def test_long_reads_and_writes(self):
        self.client, self.server = self.enterContext(hosts.namespaces(switched=True))
        for port in hosts.SWITCH_PORTS:
            hosts.HERE.run(f"tc qdisc add dev {port} root tbf rate {10_000 // SLOWDOWN}kbit "
                           "burst 16k limit 64k")
        with self.carried_by_link(4096):
            self.exchange(4, f"-b {2 << 20}")
        for port in hosts.SWITCH_PORTS:
            self.assertGreater(qdisc_statistics(hosts.HERE, port, "tbf")["drops"], 0)
