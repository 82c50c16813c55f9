# SPDX-License-Identifier: GPL-2.0
"""Each kind of NIC carries IPv4, IPv6 and link-local traffic, or is refused with a reason."""

import socket
from dataclasses import replace
from pathlib import Path

import hosts
import lab
from case import PROGRAMS, for_each
from hosts import HERE
from lab import BULK, KINDS, NIC, WIRE, ip

UPPERS = {"vlan": ("vlan id 10",), "macvlan": ("macvlan mode bridge",),
          "ipvlan": ("ipvlan mode l2",)}
ABOVE = {
    # With its port's MAC it would have the same link-local address, which ib_core can't tell apart.
    "bridge": [f"link add {NIC} type bridge", f"link set {NIC} address 02:00:00:00:01:0{{number}}",
               f"link set {WIRE} master {NIC} up"],
    "bond": [f"link add {NIC} mtu 9000 type bond mode active-backup",
             f"link set {WIRE} master {NIC}"],
    **{name: [f"link set {WIRE} up", f"link add {NIC} link {WIRE} type {link_type}"]
       for name, (link_type,) in UPPERS.items()},
}


class Traffic(lab.Lab):
    def check_verbs(self, kinds=KINDS):
        with self.carried_by_link(40):
            for kind in kinds:
                self.verify(kind, BULK)
            self.verify(kinds[0])
            self.verify(kinds[-1], "-t ud")

    def check_everything(self):
        for host in (self.client, self.server):
            self.learn_link_local(host)
        self.check_verbs()
        for kind in KINDS:
            self.rping(kind)


class Between(Traffic):
    def stack(self, name):
        ends = self.client, self.server = self.namespace(1), self.namespace(2)
        self.join(*ends, WIRE)
        for number, host in enumerate(ends, 1):
            self.configure(host, *(command.format(number=number) for command in ABOVE[name]))
        return ends

    def test_veth(self):
        self.pair()
        self.check_everything()

    def test_veth_without_offloads(self):
        self.pair()
        self.client.run(f"ethtool -K {NIC} tx off sg off gso off")
        self.server.run(f"ethtool -K {NIC} gro on rx-udp-gro-forwarding on")
        self.check_everything()

    @for_each(**{name: (name,) for name in ABOVE if name != "vlan"})
    def test_device_on(self, name):
        for host in self.stack(name):
            self.add_device(host)
        self.check_everything()

    @for_each(**{name: (name,) for name in ABOVE})
    def test_device_below(self, name):
        for host in self.stack(name):
            self.add_device(host, WIRE)
        self.check_everything()

    @for_each(older=(True,), newer=(False,))
    def test_macvlan_and_parent_have_devices_the_parents_being(self, parent_first):
        for number, host in enumerate(self.stack("macvlan"), 3):
            both = [(host, NIC), (replace(host, device=hosts.device_name(number)), WIRE)]
            for each in reversed(both) if parent_first else both:
                self.add_device(*each)
        self.check_everything()

    @for_each(**UPPERS)
    def test_container_uses_device_below(self, link_type):
        outers = self.namespace(3), self.namespace(4)
        self.join(*outers, WIRE)
        for outer in outers:
            ip(outer, f"link set {WIRE} up")
        for outer in outers:
            self.add_device(outer, WIRE)
        self.client, self.server = (self.container(number, outer, WIRE, link_type)
                                    for number, outer in enumerate(outers, 1))
        self.check_everything()

    @for_each(macvlan=UPPERS["macvlan"], ipvlan=UPPERS["ipvlan"])
    def test_containers_on_the_real_nic_have_devices_on(self, link_type):
        self.client, self.server = (
            replace(self.container(number, HERE, HERE.netdev, link_type),
                    device=hosts.device_name(number)) for number in (1, 2))
        for host in (self.client, self.server):
            self.add_device(host)
        self.check_everything()
        guids = {Path(f"{host.port}/../../node_guid").read_text()
                 for host in (HERE, self.client, self.server)}
        self.assertEqual(len(guids), 3)


class Within(Traffic):
    def use(self, host, link):
        self.client = self.server = host
        self.link = link
        host.force_wire(link == "wire")

    @for_each(local=("local",), wire=("wire",))
    def test_dummy(self, link):
        self.use(self.alone(1), link)
        self.check_everything()

    @for_each(local=("local",), wire=("wire",))
    def test_lo_that_comes_up_later(self, link):
        host = replace(self.namespace(1), netdev="lo", addresses={4: "127.0.0.1", 6: "::1"})
        host.run(f"rdma link add {host.device} type {hosts.LINK_TYPE} netdev lo")
        self.assertFalse(lab.is_active(host))
        ip(host, "link set lo up")
        self.use(host, link)
        self.check_verbs((4, 6))
        self.assert_gid_refused(host, 0, "ff0e::db8:0:1")


class DeadGids(lab.Lab):
    def test_made_from_the_mac_but_not_assigned(self):
        host = self.namespace(1)
        self.configure(host, f"link add {NIC} type dummy", f"link set {NIC} addrgenmode none")
        self.add_device(host)
        index, address, _ = lab.gids(host)[0]
        self.assert_gid_refused(host, index, "ff0e::db8:0:1")
        ip(host, f"address add {address}/64 dev {NIC}")
        host.run(f"{PROGRAMS}/multicast send {host.device} {index} ff0e::db8:0:1")

    def test_in_a_container_whose_udp_port_is_taken(self):
        host = replace(self.namespace(1), device=HERE.device)
        with hosts.inside(host):
            self.enterContext(socket.socket(type=socket.SOCK_DGRAM)).bind(("", 4791))
        ip(HERE, f"link add {NIC} link {HERE.netdev} netns {host.namespace} type macvlan")
        self.configure(host)
        self.assert_gid_refused(host, lab.gid(host, 4))
        ip(host, f"link delete {NIC}")
        self.assert_logged("4791 is taken")


class Refusals(lab.Lab):
    def setUp(self):
        super().setUp()
        self.host = self.namespace(1)
        ip(self.host, f"link add {NIC} up type dummy")

    def refused(self, netdev, error, logged, name=None):
        self.assert_fails(self.host, f"rdma link add {name or self.host.device} type "
                                     f"{hosts.LINK_TYPE} netdev {netdev}", error)
        self.assert_logged(logged)

    def test_vlan_names_its_parent(self):
        ip(self.host, f"link add tagged link {NIC} type vlan id 10")
        self.refused("tagged", "not permitted", f"tagged.*VLAN.*parent, {NIC}")
        self.add_device(self.host)

    def test_not_ethernet(self):
        self.host.run("modprobe tun && ip tuntap add tun0 mode tun")
        self.refused("tun0", "Protocol not supported", "tun0.*Ethernet")

    def test_mtu_too_small(self):
        ip(self.host, f"link set {NIC} mtu 351")
        self.refused(NIC, "too long", "MTU of 351")
        ip(self.host, f"link set {NIC} mtu 352")
        self.add_device(self.host)
        self.client = self.server = self.host
        self.host.force_wire(True)
        ip(self.host, "link set lo mtu 352 up", f"address add {self.host.addresses[4]} dev {NIC}")
        self.verify(4, "-m 256 -l 1025")

    def test_second_device(self):
        self.add_device(self.host)
        self.refused(NIC, "File exists", "has a device already", hosts.device_name(2))

    def test_name_taken(self):
        self.refused(NIC, "not unique", f"name {HERE.device} is taken", HERE.device)
        self.add_device(self.host)

    @for_each(ipv4=(socket.AF_INET, "0.0.0.0"), ipv6=(socket.AF_INET6, "::1"))
    def test_udp_port_taken(self, family, address):
        ip(self.host, "link set lo up")
        with hosts.inside(self.host), socket.socket(family, socket.SOCK_DGRAM) as squatter:
            squatter.bind((address, 4791))
            self.refused(NIC, "Address already in use", "4791 is taken")
        self.add_device(self.host)
