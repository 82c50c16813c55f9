# SPDX-License-Identifier: GPL-2.0
"""softhca and the drop-in against the kernel's rxe, in perftest, beside what limits them.

The links are testbed.py's. In a loss row, netem drops that share of the packets at each end, and
gso_max_segs is 1 so that it drops packets and not batches. The limits are memcpy of 64 KiB, the
system call getppid(), and one iperf3 stream on the same link with the same loss.
"""

import json
from dataclasses import dataclass
from functools import partial

from . import perftest, programs
from .drivers import DRIVERS, DROP_IN, LIMIT, RXE, SOFTHCA
from .machine import PATIENCE
from .rows import Figures, Line, Row, Samples, Table, Target, at_least, number, ratio
from .testbed import IPERF_PORT, Testbed

TABLE = Table("Speed", ("softhca", "drop-in", "rxe", "the limit", "softhca, times rxe's speed",
                        "drop-in, times rxe's speed"))
PLACES = {"local": "one device", "wire": "wire", "guests": "two guests"}
KINDS = {
    "write": ("64 KiB WRITE", "MiB/s"),
    "read": ("64 KiB READ", "MiB/s"),
    "mtu1024": ("64 KiB WRITE at path MTU 1024", "MiB/s"),
    "latency": ("64 B SEND latency", "µs"),
    "rate": ("64 B WRITE rate", "M/s"),
    "tcp": ("TCP", "MiB/s"),
}
# By loss and kind, in times rxe's speed. Between two guests, it is enough to be ahead.
LOCAL_TARGETS = {(0, "write"): 20, (0, "read"): 20, (0, "latency"): 5, (0, "rate"): 5}
WIRE_TARGETS = {(0, "write"): 4, (0, "read"): 4, (0, "mtu1024"): 6, (0, "latency"): 2,
                (0, "rate"): 4, (1, "write"): 2, (1, "read"): 2, (5, "write"): 5, (5, "read"): 5}


def ahead(times: float | None, who: str) -> Target:
    return Target(f"{who} ahead", None if times is None else times > 1)


@dataclass(frozen=True)
class Test:
    link: str
    loss: int
    kind: str
    target: float | None = None

    @property
    def name(self) -> str:
        place = f"{self.link}-loss{self.loss}".removeprefix("wire-") if self.loss else self.link
        return f"{place}-{self.kind}"

    @property
    def unit(self) -> str:
        return KINDS[self.kind][1]

    def measure(self, bed: Testbed) -> Samples:
        link = bed.link(self.link)
        with link.losing(self.loss):
            if self.kind == "tcp":
                output = link.exchange(f"iperf3 -s -1 -4 -p {IPERF_PORT}", IPERF_PORT,
                                       f"iperf3 -c {link.server.address} -p {IPERF_PORT} -J "
                                       f"-t {bed.seconds}", PATIENCE + bed.seconds)
                figure = json.loads(output)["end"]["sum_received"]["bits_per_second"] / 2**23
            elif self.kind == "latency":
                figure = perftest.latency(link, 64, 1000 * bed.seconds)
            elif self.kind == "rate":
                figure = perftest.rate(link, 64, bed.seconds)
            elif self.kind == "mtu1024":
                figure = perftest.bandwidth(link, "write", 65536, bed.seconds, mtu=1024)
            else:
                figure = perftest.bandwidth(link, self.kind, 65536, bed.seconds)
        return {self.unit: [figure]}

    def limit(self, figures: Figures) -> str:
        if self.link == "local" and self.kind == "latency":
            what, row = "a system call", "local-syscall"
        elif self.kind not in ("write", "read"):
            return ""
        elif self.link == "local":
            what, row = "memcpy", "local-memcpy"
        else:
            what, row = "TCP", Test(self.link, self.loss, "tcp").name
        return f"{what}, {figures.spread(row, self.unit, LIMIT)}"

    def times_rxe(self, figures: Figures, driver: str) -> float | None:
        ours, theirs = (figures.median(self.name, self.unit, each) for each in (driver, RXE))
        return ratio(theirs, ours) if self.kind == "latency" else ratio(ours, theirs)

    def judge(self, row: Row, figures: Figures) -> list[Line]:
        native, drop_in = self.times_rxe(figures, SOFTHCA), self.times_rxe(figures, DROP_IN)
        cells = [figures.spread(row.name, self.unit, each) for each in (SOFTHCA, DROP_IN, RXE)]
        return [Line([f"{row.title}, {self.unit}", *cells, self.limit(figures), number(native),
                      number(drop_in)],
                     [at_least(native, self.target) if self.target else ahead(native, SOFTHCA),
                      ahead(drop_in, DROP_IN)])]

    def row(self) -> Row:
        lost = f", {self.loss}% lost" if self.loss else ""
        title = f"{PLACES[self.link]}{lost}: {KINDS[self.kind][0]}"
        if self.kind == "tcp":
            return Row(self.name, title, (LIMIT,), self.measure)
        return Row(self.name, title, tuple(DRIVERS), self.measure, TABLE, self.judge)


def processor_limit(which: str, bed: Testbed) -> Samples:
    return programs.sample(f"{programs.path('limits')} {which}")


ROWS = [
    *(Test("local", *key, target).row() for key, target in LOCAL_TARGETS.items()),
    *(Test("wire", *key, target).row() for key, target in WIRE_TARGETS.items()),
    *(Test("guests", *key).row() for key in WIRE_TARGETS),
    Row("local-memcpy", "memcpy of 64 KiB", (LIMIT,), partial(processor_limit, "memcpy")),
    Row("local-syscall", "a system call", (LIMIT,), partial(processor_limit, "syscall")),
    *(Test(link, loss, "tcp").row() for link in ("wire", "guests") for loss in (0, 1, 5)),
]
