# SPDX-License-Identifier: GPL-2.0
"""The RDMA device under test, as sysfs shows it."""

import contextlib
import functools
import ipaddress
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

DEVICES = Path("/sys/class/infiniband")
NATIVE = "hca0"
DROP_IN = "rxe0"
PORT = 1


@dataclass(frozen=True)
class Traffic:
    packets: int
    local_requests: int


@dataclass(frozen=True)
class Gid:
    index: int
    address: ipaddress.IPv6Address


@dataclass(frozen=True)
class Device:
    name: str

    @property
    def port(self) -> Path:
        return DEVICES / self.name / "ports" / str(PORT)

    @property
    def has_stock_provider(self) -> bool:
        return self.name == DROP_IN

    @property
    def is_softhca(self) -> bool:
        """False for the kernel's own rxe, on which the suites can run for comparison."""
        return Path("/sys/module/softhca").exists()

    @functools.cached_property
    def gids(self) -> list[Gid]:
        found = []
        for index in range(16):
            # An unused entry reads as zeros, or not at all.
            with contextlib.suppress(OSError):
                text = (self.port / "gids" / str(index)).read_text()
                found.append(Gid(index, ipaddress.IPv6Address(text.strip())))
        return [gid for gid in found if int(gid.address)]

    def gid(self, ip_version: int) -> Gid:
        """The port's first address of that version that isn't link-local."""
        for gid in self.gids:
            version = 4 if gid.address.ipv4_mapped else 6
            if version == ip_version and not gid.address.is_link_local:
                return gid
        raise LookupError(f"{self.name} has no IPv{ip_version} address")

    def counter(self, name: str) -> int:
        counters = self.port / "hw_counters"
        # ib_core otherwise answers from a cache.
        (counters / "lifespan").write_text("0")
        return int((counters / name).read_text())

    def injected(self) -> Counter[str]:
        """How many faults of each kind there have been."""
        return Counter({path.name.removeprefix("injected_"): self.counter(path.name)
                        for path in sorted(self.port.glob("hw_counters/injected_*"))})

    def traffic(self) -> Traffic:
        return Traffic(self.counter("sent_pkts"), self.counter("local_requests"))

    @contextlib.contextmanager
    def forced_onto_wire(self, wire: bool) -> Iterator[None]:
        switch = DEVICES / self.name / "force_wire"
        before = switch.read_text()
        switch.write_text(str(int(wire)))
        try:
            yield
        finally:
            switch.write_text(before)


@functools.cache
def find() -> Device:
    for name in (NATIVE, DROP_IN):
        if (DEVICES / name).exists():
            return Device(name)
    raise LookupError(f"there is neither {NATIVE} nor {DROP_IN}: run this with scripts/softhca-vm")
