# SPDX-License-Identifier: GPL-2.0
"""The links that rows run on, each made when a row first asks for it.

local    one device on the guest's NIC, talking to itself
wire     two network namespaces with a device in each, joined by veth with an MTU of 9000
guests   a device in each of two guests, joined by virtio-net with an MTU of 9000
star     eight namespaces, and a ninth that they send to, each joined to one bridge by veth

Offloads are left as the kernel sets them.
"""

import contextlib
import functools
import itertools
import os
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace

from .drivers import DRIVERS, DROP_IN, LIMIT, RXE, UNLOAD
from .machine import HERE, Machine, Unavailable
from .peer import Peer

IPERF_PORT = 5201
SENDERS = 8
tcp_ports = itertools.count(20000)


@dataclass(frozen=True)
class Host:
    machine: Machine
    netdev: str
    address: str
    namespace: str = ""
    device: str = ""
    gid_index: int = 0

    def command(self, argv: str) -> str:
        """The job's pid is the program's."""
        if self.namespace:
            return f"exec nsenter --net=/run/netns/{self.namespace} {argv}"
        return f"exec {argv}"

    def run(self, script: str) -> str:
        return self.machine.run(self.command(f"sh -ec {shlex.quote(script)}"))


@dataclass(frozen=True)
class Link:
    client: Host
    server: Host

    def exchange(self, server: str, port: int, client: str, timeout: float) -> str:
        """Run a server and its client, and return the client's output."""
        with self.server.machine.running(self.server.command(server)) as job:
            self.server.machine.await_listener(job, port)
            output = self.client.machine.run(self.client.command(client), timeout)
            self.server.machine.finish(job)
        return output

    @contextlib.contextmanager
    def losing(self, percent: int) -> Iterator[None]:
        """RoCE's and iperf3's packets are lost, each way; ARP and perftest's set-up are spared."""
        with contextlib.ExitStack() as undo:
            for host in (self.client, self.server) if percent else ():
                dev = f"dev {host.netdev}"
                lossy = f"filter add {dev} parent 1: protocol ip u32 flowid 1:2 match ip"
                undo.callback(host.run, f"ip link set {dev} gso_max_segs 65535; "
                                        f"tc qdisc delete {dev} root")
                host.run(f"""ip link set {dev} gso_max_segs 1; tc -batch - <<END
                    qdisc add {dev} root handle 1: prio bands 2 priomap {'0 ' * 16}
                    qdisc add {dev} parent 1:2 netem limit 100000 loss {percent}%
                    {lossy} protocol 17 0xff
                    {lossy} dport {IPERF_PORT} 0xffff
                    {lossy} sport {IPERF_PORT} 0xffff\nEND""")
            yield


def new_namespace(number: int, subnet: str, peer: str) -> Host:
    """With one end of a veth pair, whose other end is made as @peer says."""
    host = Host(HERE, f"veth{number}", f"{subnet}.{number}", f"bench{number}")
    HERE.run(f"ip netns add {host.namespace}; "
             f"ip link add {host.netdev} netns {host.namespace} type veth peer {peer}")
    return configured(host)


def configured(host: Host) -> Host:
    host.run(f"""ip -batch - <<END
        link set lo up
        link set {host.netdev} mtu 9000 up
        address add {host.address}/24 dev {host.netdev}\nEND""")
    return host


class Testbed:
    def __init__(self, seconds: int) -> None:
        self.seconds = seconds
        self.driver = LIMIT
        self.loaded: dict[Machine, str] = {}
        self.devices: dict[Host, Host] = {}
        self.nic = Host(HERE, os.environ["SOFTHCA_NETDEV"], os.environ["SOFTHCA_ADDR4"])

    @functools.cached_property
    def peer(self) -> Host:
        if not os.environ.get("SOFTHCA_PEER_ADDR4"):
            raise Unavailable("there is no second guest")
        return Host(Peer(), self.nic.netdev, os.environ["SOFTHCA_PEER_ADDR4"])

    @functools.cached_property
    def namespaces(self) -> tuple[Host, Host]:
        second = Host(HERE, "veth2", "198.51.100.2", "bench2")
        HERE.run(f"ip netns add {second.namespace}")
        first = new_namespace(1, "198.51.100", f"{second.netdev} netns {second.namespace}")
        return first, configured(second)

    @functools.cached_property
    def star(self) -> dict[str, Host]:
        """By their ports on the bridge. The receiver is the first."""
        HERE.run("ip link add switch up type bridge")
        hosts = {f"port{n}": new_namespace(n, "203.0.113", f"port{n}")
                 for n in range(10, 11 + SENDERS)}
        HERE.run("; ".join(f"ip link set {port} mtu 9000 master switch up" for port in hosts))
        return hosts

    def unload(self, machine: Machine) -> None:
        self.loaded.pop(machine, None)
        self.devices = {bare: host for bare, host in self.devices.items()
                        if host.machine is not machine}
        machine.run(UNLOAD)

    def load(self, machine: Machine) -> None:
        if self.driver == DROP_IN and os.environ["SOFTHCA_DRIVER"] != "compat":
            raise Unavailable("the drop-in needs a guest with --driver compat")
        if self.loaded.get(machine) != self.driver:
            self.unload(machine)
            machine.run(DRIVERS[self.driver].load)
            self.loaded[machine] = self.driver

    def with_device(self, host: Host) -> Host:
        if self.driver == LIMIT:
            return host
        self.load(host.machine)
        if host not in self.devices:
            driver = DRIVERS[self.driver]
            name = driver.device_prefix + (host.namespace.removeprefix("bench") or "0")
            sockets = host.run(f"[ -e /sys/class/infiniband/{name} ] || rdma link add {name} "
                               f"type {driver.link_type} netdev {host.netdev}; cat /proc/net/udp")
            if self.driver == RXE and f":{4791:04X} " not in sockets:
                raise Unavailable("this kernel's rxe works only in the initial network namespace")
            self.devices[host] = replace(host, device=name,
                                         gid_index=host.machine.gid_index(name, host.address))
        return self.devices[host]

    @property
    def local(self) -> Host:
        return self.with_device(self.nic)

    def link(self, name: str) -> Link:
        if name == "wire":
            client, server = self.namespaces
        else:
            client, server = self.nic, self.peer if name == "guests" else self.nic
        return Link(self.with_device(client), self.with_device(server))
