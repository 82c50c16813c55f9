# SPDX-License-Identifier: GPL-2.0
"""A device follows its NIC's carrier, addresses, routes, MTU and name, while data moves."""

import json
import time
from pathlib import Path

import lab
from case import for_each, on_both_ip_versions
from hosts import HERE, eventually
from jobs import LONG_ACK_TIMEOUT
from lab import NIC, Stream, ip

OUTAGE = 0.5
# Eight long tries, for the commands around an outage lengthen it.
PATIENT = f"-m 4096 -b 262144 -T {LONG_ACK_TIMEOUT}"
# Eight tries of 67 ms, for the tests that wait for a QP to give up.
IMPATIENT = "-m 4096 -b 65536 -T 14"


def port_events(watcher):
    watcher.read(0)
    return [line for line in watcher.text.splitlines() if line.startswith("port ")]


class Carrier(lab.Lab):
    def assert_down_then_up(self, watcher):
        watcher.expect("port active")
        self.assertEqual(port_events(watcher), ["port error", "port active"])

    @for_each(ipv4=(4,), ipv6=(6,), link_local=("link",))
    def test_short_outage_loses_nothing(self, kind):
        """One end is set down, and the other loses its carrier."""
        self.pair()
        lab.sysctl(self.client, f"ipv6/conf/{NIC}/keep_addr_on_down", 1)
        for host in (self.client, self.server):
            self.learn_link_local(host)
        watchers = [self.hold(host) for host in (self.client, self.server)]
        stream = Stream(self, kind, PATIENT)
        ip(self.client, f"link set {NIC} down")
        for watcher in watchers:
            watcher.expect("port error")
        self.assertFalse(lab.is_active(self.client) or lab.is_active(self.server))
        time.sleep(OUTAGE)
        ip(self.client, f"link set {NIC} up")
        stream.finish()
        for watcher in watchers:
            self.assert_down_then_up(watcher)

    def test_short_outage_on_the_local_link(self):
        self.client = self.server = self.alone(1)
        watcher, stream = self.hold(self.client), Stream(self, 4, PATIENT)
        ip(self.client, f"link set {NIC} carrier off")
        watcher.expect("port error")
        time.sleep(OUTAGE)
        ip(self.client, f"link set {NIC} carrier on")
        stream.finish()
        self.assert_down_then_up(watcher)

    def test_long_outage_times_out(self):
        self.pair()
        stream = Stream(self, 4, IMPATIENT)
        ip(self.client, f"link set {NIC} down")
        stream.times_out()
        ip(self.client, f"link set {NIC} up")
        eventually(lambda: lab.is_active(self.server), "the port")
        self.verify(4)

    def test_bond_fails_over(self):
        ends = self.client, self.server = self.namespace(1), self.namespace(2)
        for wire in ("wire0", "wire1"):
            self.join(*ends, wire)
        for host in ends:
            self.configure(host, f"link add {NIC} mtu 9000 type bond mode active-backup miimon 50 "
                                 "primary_reselect always",
                           f"link set wire0 master {NIC}", f"link set wire1 master {NIC}",
                           f"link set {NIC} type bond primary wire0")
        for host in ends:
            self.add_device(host)
        stream = Stream(self, 4)
        ip(self.client, "link set wire0 down")
        stream.flows()
        ip(self.client, "link delete wire0")
        stream.finish()


class Addresses(lab.Lab):
    @for_each(ipv4=(4, "198.51.100.9", 24), ipv6=(6, "2001:db8:1::9", 64))
    def test_added_and_removed(self, kind, address, prefix):
        self.pair()
        watcher, stream = self.hold(self.client), Stream(self, kind)
        self.assertNotIn("GID", watcher.text)
        ip(self.client, f"address add {address}/{prefix} dev {NIC}")
        watcher.expect("GID table change")
        self.client.addresses[kind] = address
        self.verify(kind)
        watcher.text = ""
        ip(self.client, f"address delete {address}/{prefix} dev {NIC}")
        watcher.expect("GID table change")
        eventually(lambda: not lab.find_gid(self.client, address), "the GID to go")
        stream.finish()

    @on_both_ip_versions
    def test_removed_under_a_connection(self, kind):
        self.pair()
        stream = Stream(self, kind, IMPATIENT)
        ip(self.client, f"address flush dev {NIC} to {self.client.addresses[kind]}")
        stream.times_out()

    def test_removed_under_a_local_connection(self):
        self.client = self.server = self.alone(1)
        stream = Stream(self, 4, IMPATIENT)
        ip(self.client, f"address flush dev {NIC}")
        stream.times_out()

    def test_mac_changes(self):
        self.pair()
        lab.sysctl(self.client, f"ipv4/conf/{NIC}/arp_notify", 1)
        watcher, stream = self.hold(self.client), Stream(self, 4)
        ip(self.client, f"link set {NIC} address 02:00:00:00:00:09")
        watcher.expect("GID table change")
        eventually(lambda: lab.find_gid(self.client, "fe80::ff:fe00:9"), "the new default GID")
        stream.finish()


class Routes(lab.Lab):
    def routed_bytes(self, router):
        link, = json.loads(router.run(f"ip -j -s link show {NIC}"))
        return link["stats64"]["rx"]["bytes"]

    @on_both_ip_versions
    def test_route_changes_under_traffic(self, kind):
        """The switch between the two is a router too, for whoever sends to it."""
        self.client, self.server, router = (self.namespace(number) for number in (1, 2, 3))
        for name in ("ipv4/ip_forward", "ipv6/conf/all/forwarding"):
            lab.sysctl(router, name, 1)
        self.configure(router, f"link add {NIC} type bridge mcast_snooping 0")
        for host in (self.client, self.server):
            ip(router, f"link add {host.namespace} mtu 9000 master {NIC} up type veth "
                       f"peer {NIC} netns {host.namespace} mtu 9000")
            for conf in ("ipv4/conf/all", f"ipv4/conf/{NIC}", f"ipv6/conf/{NIC}"):
                lab.sysctl(host, f"{conf}/accept_redirects", 0)
            self.configure(host)
            self.add_device(host)
        stream = Stream(self, kind)
        self.assertLess(self.routed_bytes(router), 64 << 10)

        route = f"{self.server.addresses[kind]} via {router.addresses[kind]}"
        ip(self.client, f"route add {route}")
        stream.flows()
        self.assertGreater(self.routed_bytes(router), 256 << 10)

        ip(self.client, f"route delete {route}")
        stream.flows()
        before = self.routed_bytes(router)
        stream.finish()
        self.assertLess(self.routed_bytes(router) - before, 64 << 10)


class Mtu(lab.Lab):
    def test_port_follows(self):
        host = self.alone(1)
        watcher = self.hold(host)
        for link, port in ((1500, 1024), (4191, 2048), (4192, 4096), (352, 256)):
            self.assertRegex(host.run(f"ip link set {NIC} mtu {link} && ibv_devinfo -d "
                                      f"{host.device}"), rf"active_mtu:\s+{port} ")
        self.assertEqual(port_events(watcher), [])
        ip(host, f"link set {NIC} mtu 351")
        watcher.expect("port error")
        self.assert_logged("MTU of 351")
        ip(host, f"link set {NIC} mtu 1500")
        watcher.expect("port active")

    @on_both_ip_versions
    def test_briefly_below_the_path_mtu(self, kind):
        self.pair()
        stream = Stream(self, kind, PATIENT)
        self.client.run(f"ip link set {NIC} mtu 1500; sleep 0.3; ip link set {NIC} mtu 9000")
        stream.finish()

    @on_both_ip_versions
    def test_below_the_path_mtu_for_good(self, kind):
        self.pair()
        stream = Stream(self, kind, IMPATIENT)
        for host in (self.client, self.server):
            ip(host, f"link set {NIC} mtu 1500")
        stream.times_out()
        self.verify(kind, f"-m 1024 -b {1 << 20}")


class Names(lab.Lab):
    def test_nic_and_device_renamed_under_traffic(self):
        self.pair()
        host = self.client
        watcher, stream = self.hold(host), Stream(self, 4)
        host.run(f"ip link set {NIC} name other && rdma dev set {host.device} name {HERE.device}9")
        host.netdev, host.device = "other", f"{HERE.device}9"
        stream.finish()
        self.assertEqual(Path(f"{host.port}/../../parent").read_text(), "other\n")
        self.assertIn("netdev other", host.run(f"rdma link show {host.device}/1"))
        self.verify(6)
        self.assertEqual(port_events(watcher), [])
