# SPDX-License-Identifier: GPL-2.0
"""Who pays for the CPU time of a bulk transfer, and whether cpu.max holds it back.

A requester in one tenant keeps 16 WRITEs of 256 KiB outstanding to a responder in another. It
sleeps on completion events, and the responder just sleeps, so no polling swells their time.

The charged share is the two tenants' usage in cpu.stat over all the time that the machine's CPUs
weren't idle, which /proc/stat gives to 10 ms. Debian's kernels charge a softirq to the task that
it interrupts, and to nobody on an idle CPU.

For cpu.max, the same flow is sampled without a limit and then with 20 ms in every 100 ms. A tenant
that needs less than two thirds of a CPU can't fall to 30%, so its use without a limit is shown.
"""

import time
from functools import partial

from .drivers import RXE, SOFTHCA
from .flow import Load, flow
from .rows import Figures, Line, Row, Samples, Table, at_least, at_most, number
from .tenant import PERIOD_US, busy_seconds, tenant
from .testbed import Testbed

TABLE = Table("CPU time and cgroups", (SOFTHCA, RXE))
BULK = Load("sleeping", 256 << 10, qps=1, depth=16)
PERCENT = 20
SETTLE = 2 * PERIOD_US / 1e6


def measure_share(link: str, bed: Testbed) -> Samples:
    with tenant() as sender, tenant() as receiver, \
            flow(bed.link(link), BULK, sender, receiver) as bulk:
        time.sleep(SETTLE)
        charged, busy = -sender.cpu_seconds() - receiver.cpu_seconds(), -busy_seconds()
        bandwidth = bulk.bandwidth(bed.seconds)
        charged += sender.cpu_seconds() + receiver.cpu_seconds()
        busy += busy_seconds()
    return {"% charged": [100 * charged / busy], "MiB/s": [bandwidth]}


def judge_share(target: int, row: Row, figures: Figures) -> list[Line]:
    return [Line([f"{row.title}, %", *(figures.spread(row.name, "% charged", driver)
                                       for driver in row.drivers)],
                 [at_least(figures.median(row.name, "% charged"), target)])]


def measure_limit(link: str, end: str, bed: Testbed) -> Samples:
    with tenant() as sender, tenant() as receiver, \
            flow(bed.link(link), BULK, sender, receiver) as bulk:
        limited = receiver if end == "receiver" else sender
        time.sleep(SETTLE)
        used, start = limited.cpu_seconds(), time.monotonic()
        free = bulk.bandwidth(bed.seconds)
        cpus = (limited.cpu_seconds() - used) / (time.monotonic() - start)
        limited.throttle(PERCENT)
        time.sleep(SETTLE)
        held = bulk.bandwidth(bed.seconds)
        limited.throttle(None)
    return {"% moved": [100 * held / free], "MiB/s without": [free], "MiB/s with": [held],
            "CPUs without": [cpus]}


def judge_limit(row: Row, figures: Figures) -> list[Line]:
    cells = [f"{figures.spread(row.name, '% moved', driver)}, of "
             f"{number(figures.median(row.name, 'MiB/s without', driver))} MiB/s on "
             f"{number(figures.median(row.name, 'CPUs without', driver))} CPUs"
             for driver in row.drivers]
    return [Line([f"{row.title}, % of that without", *cells],
                 [at_most(figures.median(row.name, "% moved"), 30)])]


ROWS = [
    *(Row(f"cpu-share-{link}", f"{place}: CPU time charged to the tenants", (SOFTHCA, RXE),
          partial(measure_share, link), TABLE, partial(judge_share, target))
      for link, place, target in (("local", "one device", 90), ("wire", "wire", 75))),
    *(Row(f"cpu-max-{name}", f"{place}: bandwidth with the {end}'s cpu.max at {PERCENT}%",
          (SOFTHCA, RXE), partial(measure_limit, link, end), TABLE, judge_limit)
      for name, link, place, end in (("local", "local", "one device", "requester"),
                                     ("sender", "wire", "wire", "sender"),
                                     ("receiver", "wire", "wire", "receiver"))),
]
