# SPDX-License-Identifier: GPL-2.0
"""Whatever takes a device away, it goes, and the programs that hold it are told and can close."""

import os
import signal
import unittest
from dataclasses import replace

import lab
from case import for_each
from hosts import HERE, NATIVE, eventually
from lab import NIC, Stream, ip

# Far more than it takes, for a guest that is starved. A hang would outlast any limit.
PROMPT = 20
RACES = 10

DELETE_LINK = "rdma link delete {device}"
DELETE_NIC = f"ip link delete {NIC}"
MOVE_NIC = f"ip link set {NIC} netns {{other}} name moved"


class InEitherMode:
    def remove(self, command):
        self.client.run(command.format(device=self.client.device, other=self.server.namespace),
                        PROMPT)

    def assert_closed(self, holder):
        self.assertRegex(holder.finish(PROMPT), "local catastrophic error\nclosed\n$")

    @for_each(link=(DELETE_LINK,), nic=(DELETE_NIC,), moved_nic=(MOVE_NIC,))
    def test_under_traffic(self, command):
        self.pair()
        stream, holder = Stream(self, 4), self.hold(self.client, qps=4)
        self.remove(command)
        self.assert_closed(holder)
        for job in stream.jobs:
            job.kill()

    def test_under_traffic_through_lo(self):
        self.client = self.server = self.alone(1)
        self.client.force_wire(True)
        holder = self.hold(self.client, qps=4)
        self.remove(DELETE_NIC)
        self.assert_closed(holder)

    def test_holder_is_stopped(self):
        self.client = self.server = self.alone(1)
        holder = self.hold(self.client, qps=4)
        os.killpg(holder.shell.pid, signal.SIGSTOP)
        self.remove(DELETE_NIC)
        self.assert_devices_gone()
        os.killpg(holder.shell.pid, signal.SIGCONT)
        self.assert_closed(holder)

    @unittest.skipUnless(NATIVE, "the stock provider doesn't read SOFTHCA_NO_WORKER")
    def test_under_a_long_post(self):
        """Without a worker, the 128 GiB of this list are all copied in one system call."""
        self.client = self.server = host = self.alone(1)
        self.start_pair(
            lambda _, port, server: f"SOFTHCA_NO_WORKER=1 ib_write_bw -d {host.device} -p {port} "
            f"-x {host.gid_index(4)} -F -s {16 << 20} -t 8192 -l 8192 -n 8192 {server or ''}",
            4)
        eventually(lambda: host.counters()["local_requests"] > 100, "traffic to flow")
        self.remove(DELETE_LINK)
        self.assert_devices_gone()

    def test_under_rdma_cm(self):
        self.pair()
        jobs = self.start_pair(
            lambda host, port, server: f"rping {'-c' if server else '-s'} -p {port} "
                                       f"-a {self.server.addresses[4]}", 4,
            lambda port: f"rdma resource show cm_id | grep -q 'LISTEN.*:{port} '")
        eventually(lambda: self.client.counters()["sent_pkts"] > 100, "traffic to flow")
        self.remove(DELETE_NIC)
        self.assert_devices_gone()
        for job in jobs:
            job.expect("DEVICE_REMOVAL|device removal|DISCONNECT")

    def test_link_and_namespace_at_once(self):
        for race in range(RACES):
            host = self.alone(1)
            # In exclusive mode only a process inside sees the link, and it may come too late.
            HERE.run(f"nsenter --net=/run/netns/{host.namespace} sh -c "
                     f"'(sleep 0.0{race}; ip link delete {NIC}) & rdma link delete {host.device} & "
                     f"ip netns delete {host.namespace}'", PROMPT)
            self.assert_devices_gone()


class Shared(InEitherMode, lab.Lab):
    def test_namespace_under_traffic(self):
        """A process inside would keep the namespace alive, so these are outside."""
        self.pair()
        inside = self.client
        self.client = replace(inside, namespace=None)
        Stream(self, 4)
        holder = self.hold(self.client, qps=4)
        HERE.run(f"ip netns delete {inside.namespace}", PROMPT)
        self.assert_closed(holder)
        self.assert_devices_gone()

    def test_link_from_outside_and_namespace_at_once(self):
        for race in range(RACES):
            host = self.alone(1)
            holder = self.hold(host, qps=1, where=HERE)
            HERE.run(f"(sleep 0.0{race}; rdma link delete {host.device}) & "
                     f"ip netns delete {host.namespace}; wait", PROMPT)
            self.assert_closed(holder)
            self.assert_devices_gone()

    @for_each(ipv4=(4,), ipv6=(6,))
    def test_container_ends_under_its_parents_device(self, kind):
        inside = [self.container(n, HERE, HERE.netdev, "macvlan mode bridge") for n in (1, 2)]
        self.client, self.server = (replace(host, namespace=None) for host in inside)
        stream = Stream(self, kind)
        HERE.run(f"ip netns delete {inside[0].namespace}", PROMPT)
        stream.times_out()
        self.client = self.server = HERE
        self.verify(kind)


class Exclusive(InEitherMode, lab.Lab):
    exclusive = True

    def test_namespace_of_the_nic_under_traffic(self):
        host, home = self.alone(1), self.namespace(2)
        host.run(f"rdma dev set {host.device} netns {home.namespace}")
        holder = self.hold(replace(host, sysfs=home.sysfs), qps=4, where=home)
        HERE.run(f"ip netns delete {host.namespace}", PROMPT)
        self.assert_closed(holder)

    def test_nic_leaves_while_the_device_moves(self):
        home = self.namespace(2)
        for race in range(RACES):
            host = self.alone(1)
            host.run(f"rdma dev set {host.device} netns {home.namespace} & sleep 0.0{race}; "
                     f"ip link set {NIC} netns {home.namespace}; wait", PROMPT)
            self.assert_devices_gone()
            ip(home, f"link delete {NIC}")
