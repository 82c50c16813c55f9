# SPDX-License-Identifier: GPL-2.0
"""Devices in network namespaces, in both modes of `rdma system set netns`."""

import os
import re
from dataclasses import replace

import hosts
import lab
from case import PROGRAMS, for_each
from hosts import HERE, eventually
from lab import BULK, NIC, WIRE, Stream, ip

NOBODY = "prlimit --memlock=8388608 setpriv --reuid=65534 --regid=65534 --clear-groups"


def listed(host):
    return set(re.findall(r"^\d+: (\w+):", host.run("rdma dev"), re.MULTILINE))


class InEitherMode:
    def test_traffic(self):
        self.pair()
        with self.carried_by_link(40):
            for kind in (4, 6):
                self.verify(kind, BULK)
                self.rping(kind)

    def test_ordinary_user(self):
        self.pair()
        self.verify(4, wrapper=NOBODY)
        self.rping(4, NOBODY)
        self.verify(6, wrapper=f"{NOBODY} unshare --map-root-user")

    def test_name_and_nic_can_be_used_again_at_once(self):
        first, second, third = self.alone(1), self.namespace(1), self.namespace(1)
        add = f"rdma link add {first.device} type {hosts.LINK_TYPE} netdev"
        second.run(f"ip -n {first.namespace} link set {NIC} netns {second.namespace} && "
                   f"{add} {NIC}")
        third.run(f"ip netns delete {second.namespace} && {add} lo")
        self.assertIn("netdev lo", third.run(f"rdma link show {third.device}/1"))

    def test_two_pairs_with_the_same_addresses(self):
        streams = []
        for first in (1, 3):
            ends = self.client, self.server = [
                replace(self.namespace(1 + n), device=hosts.device_name(first + n)) for n in (0, 1)]
            self.join(*ends)
            # To rdma_cm, the other pair's neighbour is ours, and with another MAC it has moved.
            for n, host in enumerate(ends):
                self.configure(host, f"link set {NIC} address 02:00:00:00:00:0{1 + n}")
            for host in ends:
                self.add_device(host)
            streams.append(Stream(self, 4, f"-b 65536 -s {first}"))
            self.rping(4)
        for stream in streams:
            stream.finish()

    def twins(self):
        one, other = self.alone(1), replace(self.namespace(1), device=hosts.device_name(2))
        self.configure(other, f"link add {NIC} type dummy")
        self.add_device(other)
        return one, other

    def check_stranger(self, one, other, where):
        for wire in (False, True):
            for host in (one, other):
                host.force_wire(wire)
            for kind in (4, 6):
                where.run(f"{PROGRAMS}/stranger {one.device} {lab.gid(one, kind)} "
                          f"{other.device} {lab.gid(other, kind)}")


class Shared(InEitherMode, lab.Lab):
    def test_every_namespace_sees_every_device(self):
        host = self.alone(1)
        for where in (HERE, host):
            self.assertEqual(listed(where), {HERE.device, host.device})

    def test_stranger_is_not_heard(self):
        self.check_stranger(*self.twins(), HERE)

    def test_stranger_on_the_same_device_is_not_heard(self):
        outer = self.namespace(3)
        ip(outer, f"link add {WIRE} up type dummy")
        self.add_device(outer, WIRE)
        one = self.container(1, outer, WIRE, "vlan id 1")
        other = replace(self.namespace(1), device=outer.device, netdev="net1")
        ip(outer, f"link add {NIC} link {WIRE} netns {other.namespace} type vlan id 2")
        self.configure(other)
        ip(other, f"link set {NIC} name {other.netdev}")
        self.check_stranger(one, other, HERE)

    def test_qp_is_not_heard_in_a_later_namespace(self):
        outer = self.namespace(3)
        ip(outer, f"link add {WIRE} up type dummy")
        self.add_device(outer, WIRE)
        host = self.container(1, outer, WIRE, "macvlan")
        job = self.enterContext(HERE.start(f"{PROGRAMS}/survivor {host.device} {lab.gid(host, 4)}"))
        job.expect("!")

        def two_more_sends():
            self.assertIsNone(job.status, job)
            job.expect(f"^.{{{len(job.text) + 2}}}")

        def delete(host):
            HERE.run(f"ip netns delete {host.namespace}")
            eventually(lambda: host.addresses[4] not in [row[1] for row in lab.gids(outer)],
                       "its GID to go")

        delete(host)
        two_more_sends()
        start = len(job.text)
        # The kernel soon gives one of these the memory of the first.
        for _ in range(8):
            host = self.container(1, outer, WIRE, "macvlan")
            lab.gid(host, 4)
            two_more_sends()
            delete(host)
        self.assertNotIn("!", job.text[start:])

    def test_rdma_cm_reaches_no_stranger_with_the_same_address(self):
        outer = self.namespace(3)
        ip(outer, f"link add {WIRE} up type dummy")
        self.add_device(outer, WIRE)
        one = self.container(1, outer, WIRE, "macvlan")
        lab.gid(one, 4)
        other = self.container(1, outer, WIRE, "macvlan")
        eventually(lambda: [row[1] for row in lab.gids(one)].count(one.addresses[4]) == 2,
                   "both GIDs")
        rping = f"rping -C 1 -p 7174 -a {one.addresses[4]}"
        listener = self.enterContext(one.start(f"{rping} -s -d"))
        one.run("until rdma resource show cm_id | grep -q LISTEN; do sleep 0.05; done")
        dropped = outer.counters()["rx_dropped"]
        with other.start(f"{rping} -c"):
            eventually(lambda: outer.counters()["rx_dropped"] > dropped, "the request's end")
        self.assertNotIn("CONNECT_REQUEST", listener.text)
        one.run(f"{rping} -c")

    def test_rdma_cm_on_a_macvlan_above_a_vlan(self):
        outer = self.namespace(3)
        ip(outer, f"link add {WIRE} up type dummy", f"link add tag link {WIRE} up type vlan id 7")
        self.add_device(outer, WIRE)
        self.client = self.server = self.container(1, outer, "tag", "macvlan")
        lab.gid(self.client, 4)
        self.rping(4)


class Exclusive(InEitherMode, lab.Lab):
    exclusive = True

    def move(self, host, source, target):
        """Returns host as it is seen from target."""
        source.run(f"rdma dev set {host.device} netns {target.namespace}")
        return replace(host, namespace=target.namespace, sysfs=lab.own_sysfs(target))

    def test_only_its_namespace_sees_a_device(self):
        host = self.alone(1)
        self.assertEqual(listed(HERE), {HERE.device})
        self.assertEqual(listed(host), {host.device})
        self.assertEqual(HERE.run(f"ip netns exec {host.namespace} ls /sys/class/infiniband"),
                         f"{host.device}\n")
        self.assert_fails(HERE, f"{lab.HOLDER} {host.device}", "there is no device")

    def test_same_name_in_two_namespaces(self):
        self.alone(1)
        if os.environ["SOFTHCA_KERNEL"] == "6.12":
            self.assert_fails(self.namespace(1), f"rdma link add {hosts.device_name(1)} type "
                                                 f"{hosts.LINK_TYPE} netdev lo", "not unique")
            self.assert_logged("is taken, here or in another namespace")
        else:
            self.client = self.server = self.alone(1)
            self.rping(4)

    def test_stranger_is_not_heard(self):
        """One program has to open both devices, so they move in together."""
        one, other = self.twins()
        self.check_stranger(one, self.move(other, other, one), one)

    def test_moved_device_keeps_its_nic_and_outlives_its_new_home(self):
        self.pair()
        home = self.namespace(3)
        holder = self.hold(self.client, qps=1)
        self.client = self.move(self.client, self.client, home)
        self.assertIn("closed", holder.finish())
        self.verify(4, BULK)
        HERE.run(f"ip netns delete {home.namespace}")
        eventually(lambda: self.client.device in listed(HERE), "the device to come back")
        self.client = replace(self.client, namespace=None, sysfs="/sys")
        eventually(lambda: len(lab.all_devices() - lab.OWN_DEVICES) == 2, "its file")
        self.verify(6, BULK)

    def test_vlan_works_once_its_parents_device_has_moved_in(self):
        outer = self.namespace(3)
        ip(outer, f"link add {WIRE} mtu 9000 up type dummy")
        self.add_device(outer, WIRE)
        host = self.container(1, outer, WIRE, "vlan id 10")
        self.assert_gid_refused(outer, lab.gid(host, 4))
        self.client = self.server = self.move(host, outer, host)
        self.verify(4, BULK)
        self.rping(4)

    @for_each(macvlan=("macvlan mode bridge",), ipvlan=("ipvlan mode l2",))
    def test_devices_above_the_real_nic_on(self, link_type):
        ends = self.client, self.server = self.namespace(1), self.namespace(2)
        for host in ends:
            ip(HERE, f"link add {NIC} link {HERE.netdev} netns {host.namespace} type {link_type}")
            self.configure(host)
            self.add_device(host)
        for kind in (4, 6):
            with self.carried_by_link(6):
                self.rping(kind)
