# SPDX-License-Identifier: GPL-2.0
"""The places that a program can run in, each with an RDMA device: guests and namespaces."""

import contextlib
import ipaddress
import os
import shlex
import time
from dataclasses import dataclass, field

from jobs import PATIENCE, SLOWDOWN, Job

NATIVE = os.environ["SOFTHCA_DRIVER"] == "softhca"
LINK_TYPE = "softhca" if NATIVE else "rxe"
SWITCH = "switch0"
SWITCH_PORTS = ("port1", "port2")


def device_name(number):
    return f"{'hca' if NATIVE else 'rxe'}{number}"


def eventually(condition, what, seconds=PATIENCE):
    seconds *= SLOWDOWN
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"after {seconds} s, still waiting for {what}")
        time.sleep(0.05)
    return result


@dataclass
class Host:
    device: str
    netdev: str
    addresses: dict  # by IP version
    namespace: str | None = None
    peer: str | None = None
    gid_indices: dict = field(default_factory=dict)
    sysfs: str = "/sys"

    @property
    def port(self):
        return f"{self.sysfs}/class/infiniband/{self.device}/ports/1"

    def start(self, command):
        if self.namespace:
            command = f"nsenter --net=/run/netns/{self.namespace} sh -c {shlex.quote(command)}"
        return Job(command, self.peer)

    def run(self, command, seconds=PATIENCE):
        with self.start(command) as job:
            return job.finish(seconds)

    def read_port(self, command):
        """From outside the namespace, which is quicker. self.sysfs shows the device."""
        with Job(f"cd {self.port} && {command}", self.peer) as job:
            return job.finish()

    def add_device(self):
        self.run(f"rdma link add {self.device} type {LINK_TYPE} netdev {self.netdev}")
        self.gid_indices.clear()
        eventually(lambda: "ACTIVE" in self.read_port("cat state"), f"{self.device}'s port")
        for version in self.addresses:
            self.gid_index(version)

    def gid_index(self, version):
        address = self.addresses[version]
        wanted = ipaddress.IPv6Address(f"::ffff:{address}" if version == 4 else address)

        def look():
            # Reading an unused entry can fail.
            for line in self.read_port("cd gids && { grep -s : ? || true; }").splitlines():
                index, _, gid = line.partition(":")
                if ipaddress.IPv6Address(gid) == wanted:
                    return index

        if version not in self.gid_indices:
            self.gid_indices[version] = eventually(look, f"a GID for {address}")
        return self.gid_indices[version]

    def counters(self):
        # ib_core answers from a cache unless its lifespan is 0.
        text = self.read_port("cd hw_counters && echo 0 > lifespan && grep . *")
        return {name: int(value) for name, value in (line.split(":") for line in text.split())}

    def force_wire(self, on):
        self.read_port(f"echo {int(on)} > ../../force_wire")


HERE = Host(os.environ["SOFTHCA_DEVICE"], os.environ["SOFTHCA_NETDEV"],
            {version: os.environ[f"SOFTHCA_ADDR{version}"] for version in (4, 6)})


def peer():
    addresses = {version: os.environ[f"SOFTHCA_PEER_ADDR{version}"] for version in (4, 6)}
    with Job("echo $SOFTHCA_DEVICE $SOFTHCA_NETDEV", addresses[4]) as job:
        return Host(*job.finish().split(), addresses, peer=addresses[4])


def devices():
    return set(os.listdir("/sys/class/infiniband"))


@contextlib.contextmanager
def inside(host):
    """Move this process into a host's namespace for a while, to open a socket there."""
    path = f"/run/netns/{host.namespace}" if host.namespace else "/proc/1/ns/net"
    with open("/proc/self/ns/net") as home, open(path) as there:
        os.setns(there.fileno())
        try:
            yield
        finally:
            os.setns(home.fileno())


@contextlib.contextmanager
def namespaces(switched=False):
    """Two hosts, each a network namespace with its own device, joined by veth or by a bridge."""
    pair = [Host(device_name(n), f"veth{n}", {4: f"198.51.100.{n}", 6: f"2001:db8:1::{n}"},
                 namespace=f"host{n}") for n in (1, 2)]
    try:
        HERE.run("ip netns add host1 && ip netns add host2")
        if switched:
            HERE.run(f"ip link add {SWITCH} up type bridge")
            for host, port in zip(pair, SWITCH_PORTS):
                HERE.run(f"ip link add {port} mtu 9000 master {SWITCH} up type veth "
                         f"peer {host.netdev} netns {host.namespace}")
        else:
            HERE.run("ip link add veth1 netns host1 type veth peer veth2 netns host2")
        for host in pair:
            # One packet to an skb, so that netem and tcpdump see what a wire would carry.
            host.run(f"""echo 0 > /proc/sys/net/ipv6/conf/{host.netdev}/accept_dad
                ip -batch - <<END
                link set lo up
                link set {host.netdev} mtu 9000 gso_max_segs 1 up
                address add {host.addresses[4]}/24 dev {host.netdev}
                address add {host.addresses[6]}/64 dev {host.netdev} nodad\nEND""")
        for host in pair:
            host.add_device()
        yield pair
    finally:
        # A test may have deleted any of this already.
        for host in pair:
            if host.device in devices():
                HERE.run(f"rdma link delete {host.device}")
        for netdev in (SWITCH, *SWITCH_PORTS):
            if os.path.exists(f"/sys/class/net/{netdev}"):
                HERE.run(f"ip link delete {netdev}")
        for host in pair:
            if os.path.exists(f"/run/netns/{host.namespace}"):
                HERE.run(f"ip netns delete {host.namespace}")
