# SPDX-License-Identifier: GPL-2.0
"""The four sites, and what is done to their links, addresses, devices and module.

    here:   hca0 on eth0, which is never cut, and hca1 on a dummy
    apart:  hca2 and hca3, in two namespaces on the ends of a veth
"""

import contextlib
import ipaddress
import os
import time
from dataclasses import dataclass
from pathlib import Path

import board
from board import CUT, GONE, LOSSY
from system import eventually, run

MTU = 9000
MODULE = Path("/sys/module/softhca")


@dataclass
class Site:
    number: int
    device: str
    netdev: str
    addresses: tuple
    entry: board.Site
    namespace: str = ""
    peer: "Site" = None

    def __post_init__(self):
        self.mac = f"02:00:00:00:01:{self.number:02x}"
        self.sysfs = Path("/sys/class/infiniband", self.device)
        self.gids = [ipaddress.IPv6Address(each)
                     for each in (f"::ffff:{self.addresses[0]}", self.addresses[1])]
        self.entry.device = self.device.encode()
        self.entry.netns = (f"/run/netns/{self.namespace}" if self.namespace
                            else f"/proc/{os.getpid()}/ns/net").encode()
        self.entry.network = bool(self.namespace)
        for slot, gid in zip(self.entry.gids, self.gids):
            slot[:] = gid.packed

    def ip(self, *commands):
        run("ip", *(["-n", self.namespace] if self.namespace else []), "-batch", "-",
            script="\n".join(commands) + "\n")

    def has_gid(self, gid):
        text = gid.packed.hex(":", 2)
        for index in range(16):
            # Reading an unused entry fails.
            with contextlib.suppress(OSError):
                if (self.sysfs / f"ports/1/gids/{index}").read_text().strip() == text:
                    return True
        return False

    def prefixed(self, family):
        return f"{self.addresses[family]}/{(24, 64)[family]} dev {self.netdev}"

    def configure(self):
        """ib_core waits only a second for a neighbour, so each is known in advance."""
        neighbours = [f"neighbour replace {address} lladdr {self.peer.mac} dev {self.netdev}"
                      for address in (self.peer.addresses if self.peer else ())]
        self.ip("link set lo up", f"link set {self.netdev} mtu {MTU} up",
                f"address replace {self.prefixed(0)}", f"address replace {self.prefixed(1)} nodad",
                *neighbours)

    def is_up(self):
        return ("ACTIVE" in (self.sysfs / "ports/1/state").read_text()
                and all(map(self.has_gid, self.gids)))

    def add_device(self):
        run(*(["nsenter", f"--net=/run/netns/{self.namespace}"] if self.namespace else []),
            "rdma", "link", "add", self.device, "type", "softhca", "netdev", self.netdev)

    def delete_device(self):
        run("rdma", "link", "delete", self.device)

    def set(self, name, value):
        (self.sysfs / name).write_text(str(value))


class Network:
    """Two sites that reach each other."""

    def __init__(self, sites, fragile):
        self.sites, self.fragile = sites, fragile

    def restore(self):
        for site in self.fragile:
            site.configure()
        for site in self.sites:
            if not site.sysfs.exists():
                site.add_device()
        for site in self.sites:
            eventually(site.is_up, f"{site.device} to come up")

    @contextlib.contextmanager
    def upset(self, upset, site=None):
        """Cutting one end of a veth cuts the other."""
        sites = self.sites if not site or site.peer else [site]
        with board.upsetting([each.entry for each in sites], upset):
            yield
            if upset != LOSSY:
                self.restore()

    def await_removal(self):
        for site in self.fragile:
            eventually(lambda: not site.sysfs.exists(), f"{site.device} to go")

    def delete_nics(self):
        self.fragile[0].ip(f"link delete {self.fragile[0].netdev}")
        self.await_removal()


class Here(Network):
    def __init__(self, entries):
        env = os.environ
        own = Site(0, env["SOFTHCA_DEVICE"], env["SOFTHCA_NETDEV"],
                   (env["SOFTHCA_ADDR4"], env["SOFTHCA_ADDR6"]), entries[0])
        dummy = Site(1, "hca1", "dummy1", ("203.0.113.1", "2001:db8:2::1"), entries[1])
        super().__init__([own, dummy], [dummy])

    def add_nics(self):
        site = self.fragile[0]
        site.ip(f"link add {site.netdev} address {site.mac} type dummy")


class Apart(Network):
    def __init__(self, entries):
        sites = [Site(n, f"hca{n}", "veth0", (f"198.51.100.{n}", f"2001:db8:1::{n}"), entries[n],
                      f"stress{n}") for n in (2, 3)]
        sites[0].peer, sites[1].peer = sites[1], sites[0]
        super().__init__(sites, sites)

    def each_namespace(self, verb):
        run("ip", "-batch", "-",
            script="".join(f"netns {verb} {site.namespace}\n" for site in self.sites))

    def add_nics(self):
        ends = [f"{site.netdev} address {site.mac} netns {site.namespace}" for site in self.sites]
        run("ip", *f"link add {ends[0]} type veth peer name {ends[1]}".split())


class Networks:
    """Each public method that takes a source of chance is a disturbance. One runs at a time."""

    def __init__(self, entries):
        self.here, self.apart = self.both = Here(entries), Apart(entries)

    def build(self):
        self.apart.each_namespace("add")
        for network in self.both:
            network.add_nics()
            network.restore()

    def dismantle(self):
        self.here.delete_nics()
        self.apart.each_namespace("delete")
        self.apart.await_removal()

    def leave_nothing(self):
        """Hundreds of explanations outlive their device, until another takes its name."""
        self.dismantle()
        self.here.sites[0].delete_device()
        self.build()
        self.dismantle()

    @contextlib.contextmanager
    def some_site(self, chance, upset):
        network = chance.choice(self.both)
        site = chance.choice(network.sites if upset == LOSSY else network.fragile)
        with network.upset(upset, site):
            yield site

    def link_flapped(self, chance):
        with self.some_site(chance, CUT) as site:
            site.ip(f"link set {site.netdev} down")
            eventually(lambda: not site.has_gid(site.gids[1]), "a GID to go with its link")
            time.sleep(chance.random())

    def address_removed(self, chance):
        family = chance.randrange(2)
        with self.some_site(chance, CUT) as site:
            site.ip(f"address delete {site.prefixed(family)}")
            eventually(lambda: not site.has_gid(site.gids[family]), "a GID to go with its address")
            time.sleep(chance.random())

    def mtu_lowered(self, chance):
        with self.some_site(chance, CUT) as site:
            site.ip(f"link set {site.netdev} mtu {chance.choice((1280, 1500, 4000))}")
            time.sleep(chance.random())

    def link_switched(self, chance):
        """Between the local link and the wire. A packet on the wire can then be overtaken."""
        with self.here.upset(LOSSY), self.apart.upset(LOSSY):
            for _ in range(20):
                site = chance.choice(self.here.sites + self.apart.sites)
                site.set("force_wire", int(chance.random() < 0.3))
                site.set("batch", int(chance.random() < 0.7))
                time.sleep(chance.random() / 20)

    def packets_mangled(self, chance):
        faults = [f"{name}={chance.randrange(20000)}ppm"
                  for name in ("drop", "duplicate", "reorder", "delay", "corrupt")]
        with self.some_site(chance, LOSSY) as site:
            site.set("faults", " ".join(faults))
            time.sleep(1 + 2 * chance.random())
            site.set("faults", "off")

    def made_strict(self, chance):
        """That excuses nothing."""
        site = chance.choice(self.here.sites + self.apart.sites)
        site.set("strict", f"late_us={chance.randint(1, 2000)}")
        time.sleep(1 + 2 * chance.random())
        site.set("strict", "off")

    def packets_captured(self, chance):
        with self.some_site(chance, LOSSY) as site:
            with open("/proc/driver/softhca/capture", "r+b", buffering=0) as capture:
                capture.write(site.device.encode())
                time.sleep(chance.random())
                capture.read(1 << 20)

    def device_deleted(self, chance):
        with self.some_site(chance, GONE) as site:
            site.delete_device()

    def nic_deleted(self, chance):
        network = chance.choice(self.both)
        with network.upset(GONE, network.fragile[0]):
            network.delete_nics()
            network.add_nics()

    def namespace_deleted(self, chance):
        with self.apart.upset(GONE):
            self.apart.each_namespace("delete")
            self.apart.await_removal()
            self.apart.each_namespace("add")
            self.apart.add_nics()

    def module_reloaded(self, chance):
        with self.here.upset(GONE), self.apart.upset(GONE):
            for site in chance.sample(self.here.sites + self.apart.sites, board.SITES):
                site.delete_device()
            eventually(lambda: (MODULE / "refcnt").read_text() == "0\n", "the module's users to go")
            run("rmmod", "softhca")
            run("modprobe", "softhca")

    def disturbances(self):
        return [self.link_flapped, self.address_removed, self.mtu_lowered, self.link_switched,
                self.packets_mangled, self.made_strict, self.packets_captured, self.device_deleted,
                self.nic_deleted, self.namespace_deleted, self.module_reloaded]
