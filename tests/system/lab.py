# SPDX-License-Identifier: GPL-2.0
"""A Case that builds networks of namespaces, and runs programs that outlast changes to them."""

import contextlib
import ipaddress
import itertools
import json
import os
import re
from dataclasses import replace
from pathlib import Path

import case
import hosts
from case import PROGRAMS
from hosts import HERE, eventually

# In every namespace, the interface that has the addresses, and the veth below it, if any.
NIC, WIRE = "net0", "wire0"
KINDS = (4, 6, "link")
BULK = f"-m 4096 -b {1 << 20}"
# The stock provider passes on the EIO of a device that has gone, unless it is told not to.
HOLDER = f"{'' if hosts.NATIVE else 'RDMAV_ALLOW_DISASSOC_DESTROY=1'} {PROGRAMS}/holder"

serials = itertools.count()


def fresh_name(prefix):
    return f"{prefix}{os.getpid()}-{next(serials)}"


def ip(host, *commands):
    host.run("ip -batch - <<END\n" + "\n".join(commands) + "\nEND")


def sysctl(host, name, value):
    with hosts.inside(host):
        Path("/proc/sys/net", name).write_text(str(value))


def own_sysfs(host):
    return f"/run/sysfs/{host.namespace}"


def gids(host):
    """Index, address and interface of each. Reading an unused entry fails."""
    found = []
    for index in range(32):
        with contextlib.suppress(OSError):
            address = ipaddress.IPv6Address(Path(f"{host.port}/gids/{index}").read_text().strip())
            netdev = Path(f"{host.port}/gid_attrs/ndevs/{index}").read_text().strip()
            found.append((index, str(address.ipv4_mapped or address), netdev))
    return found


def find_gid(host, address):
    return next((str(index) for index, *rest in gids(host)
                 if rest == [address.partition("%")[0], host.netdev]), None)


def gid(host, kind):
    address = host.addresses[kind]
    return eventually(lambda: find_gid(host, address), f"a GID for {address}")


def is_active(host):
    return "ACTIVE" in Path(f"{host.port}/state").read_text()


def all_devices():
    """Those of every namespace, in either mode."""
    return {name for name in os.listdir("/dev/infiniband") if name.startswith("uverbs")}


# Taken once. A device that ib_core moves out of a dying namespace has no file for a moment, so
# one test's can still appear, on its way out, as the next begins.
OWN_DEVICES = all_devices()


class Stream:
    """Verified WRITEs and READs in both directions, until finish()."""

    def __init__(self, test, kind, options=f"-m 4096 -b {256 << 10}"):
        self.stop = Path(fresh_name("/tmp/stop"))
        self.jobs = test.start_exchange(kind, f"{options} -u {self.stop}")
        self.flows()

    def flows(self):
        """Wait for a whole round that begins after this call."""
        client = self.jobs[0]
        if client.status is not None:
            raise AssertionError(f"the stream has ended:\n{client}\n{self.jobs[1]}")
        client.expect(rf"^\.{{{client.text.count('.') + 2}}}")

    def finish(self):
        self.flows()
        self.stop.touch()
        for job in self.jobs:
            job.finish()

    def times_out(self):
        """The side that only loses its peer can be the first that is seen to end."""
        def timed_out():
            return any(job.status and "transport retry counter exceeded" in job.text
                       for job in self.jobs)

        eventually(lambda: timed_out() or all(job.status is not None for job in self.jobs),
                   "the stream to fail")
        if not timed_out():
            raise AssertionError("".join(job.text for job in self.jobs))


class Lab(case.Case):
    exclusive = False

    @classmethod
    def setUpClass(cls):
        if cls.exclusive:
            cls.set_mode("exclusive")
            cls.addClassCleanup(cls.set_mode, "shared")

    @staticmethod
    def set_mode(mode):
        """It can't change until the last namespace has gone, some time after its deletion."""
        HERE.run(f"until rdma system set netns {mode}; do sleep 0.1; done")

    def setUp(self):
        super().setUp()
        self.addCleanup(self.assert_devices_gone)

    def assert_devices_gone(self):
        eventually(lambda: all_devices() == OWN_DEVICES, "the devices to go")
        eventually(lambda: hosts.devices() == {HERE.device}, "their names to go")

    def namespace(self, number):
        """With no interface or device as yet."""
        name = fresh_name("lab")
        host = hosts.Host(hosts.device_name(number), NIC,
                          {4: f"198.51.100.{number}", 6: f"2001:db8:1::{number}"}, name)
        HERE.run(f"ip netns add {name}")
        self.addCleanup(HERE.run, f"[ ! -e /run/netns/{name} ] || ip netns delete {name}")
        sysctl(host, "ipv6/conf/default/accept_dad", 0)
        if self.exclusive:
            # A mount of sysfs doesn't keep its namespace alive.
            host.sysfs = own_sysfs(host)
            host.run(f"mount --mkdir -t sysfs sysfs {host.sysfs}")
            self.addCleanup(HERE.run, f"umount {host.sysfs}")
        return host

    def join(self, one, other, name=NIC):
        ip(HERE, f"link add {name} netns {one.namespace} mtu 9000 type veth "
                 f"peer {name} netns {other.namespace} mtu 9000")

    def configure(self, host, *commands):
        ip(host, *commands, "link set lo up", f"link set {NIC} up",
           f"address add {host.addresses[4]}/24 dev {NIC}",
           f"address add {host.addresses[6]}/64 dev {NIC}")

    def learn_link_local(self, host):
        def look():
            found = json.loads(host.run(f"ip -j -6 address show dev {NIC} scope link -tentative"))
            return [each["local"] for link in found for each in link["addr_info"] if each]

        host.addresses["link"] = f"{eventually(look, 'a link-local address')[0]}%{NIC}"

    def add_device(self, host, netdev=NIC):
        host.run(f"rdma link add {host.device} type {hosts.LINK_TYPE} netdev {netdev}")
        eventually(lambda: is_active(host), f"{host.device}'s port")

    def alone(self, number):
        """A namespace with a device on a dummy."""
        host = self.namespace(number)
        self.configure(host, f"link add {NIC} mtu 9000 type dummy")
        self.add_device(host)
        return host

    def pair(self):
        """Two namespaces with devices on the ends of a veth."""
        ends = self.client, self.server = self.namespace(1), self.namespace(2)
        self.join(*ends)
        for host in ends:
            self.configure(host)
        for host in ends:
            self.add_device(host)

    def container(self, number, outer, parent, link_type):
        """A namespace with an interface above one of outer's, whose device it uses."""
        host = replace(self.namespace(number), device=outer.device, sysfs=outer.sysfs)
        ip(outer, f"link add {NIC} link {parent} netns {host.namespace} type {link_type}")
        self.configure(host)
        return host

    def start_exchange(self, kind, options="", wrapper=""):
        """The two sides meet at a file, so that only RoCE needs the network."""
        control = fresh_name("/tmp/control")
        return [self.enterContext(host.start(
            f"{wrapper} {PROGRAMS}/exchange -d {host.device} -a {gid(host, kind)} -p {control} "
            f"{options} {role}")) for host, role in ((self.client, "client"), (self.server, ""))]

    def verify(self, kind, options="", wrapper=""):
        jobs = self.start_exchange(kind, options, wrapper)
        eventually(lambda: any(job.status for job in jobs) or all(job.status == 0 for job in jobs),
                   "both to end")
        for job in jobs:
            self.assertRegex(job.text, "verified", f"\n{jobs[0]}\n{jobs[1]}")

    def rping(self, kind, wrapper=""):
        def command(host, port, server):
            return (f"{wrapper} rping {'-c -v' if server else '-s'} -V -C 3 -S 9000 -p {port} "
                    f"-a {self.server.addresses[kind]}")

        client, _ = self.run_pair(
            command, kind, lambda port: f"rdma resource show cm_id | grep -q 'LISTEN.*:{port} '")
        self.assertEqual(client.count("ping data: rdma-ping-"), 3)

    def hold(self, host, qps=0, where=None):
        """Start programs/holder.c on host's device."""
        traffic = f"{gid(host, 4)} {qps}" if qps else ""
        job = self.enterContext((where or host).start(f"{HOLDER} {host.device} {traffic}"))
        job.expect("holding\n")
        return job

    def assert_fails(self, host, command, pattern):
        with host.start(command) as job:
            eventually(lambda: job.status is not None, command)
            self.assertNotEqual(job.status, 0, job)
            self.assertRegex(job.text, pattern)

    def assert_logged(self, pattern):
        """This takes the lines out of those that would fail the test."""
        lines = case.complaints(self.kmsg)
        self.assertTrue(lines and all(re.search(pattern, line) for line in lines), lines)

    def assert_gid_refused(self, host, index, destination="233.252.0.1"):
        """ib_core looks for no neighbour of a group, so the verdict is the driver's."""
        self.assert_fails(host, f"{PROGRAMS}/multicast send {host.device} {index} {destination}",
                          "create an AH: Cannot assign requested address")
