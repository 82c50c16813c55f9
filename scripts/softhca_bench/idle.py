# SPDX-License-Identifier: GPL-2.0
"""What a device and its QPs cost while they do nothing.

CPU: 100 RC connections on the local link and 100 on the wire each move one WRITE, and then rest.
The driver's threads must not run at all. Timers and work items belong to no such thread, so the
whole machine's busy time is compared too, with that when no driver is loaded. /proc/stat counts
in steps of 10 ms, so "none" there means less than 1% of a CPU.

Memory: the fall in the machine's free memory over 2,000 RC QPs with queues of 128, each connected
to itself and used once, less the rings that the process has mapped. That includes ib_core's part,
and the kernel's cost of the mappings.
"""

import contextlib
import time
from functools import partial
from pathlib import Path

from . import programs
from .drivers import SOFTHCA
from .flow import Load, flow
from .machine import HERE, Failure
from .rows import Figures, Line, Row, Samples, Table, Target, at_most, number
from .tenant import busy_seconds
from .testbed import Testbed

TABLE = Table("Doing nothing", ("median",))
RESTING = Load("idle", 65536, qps=100, depth=1)
WINDOWS = 3


def thread_times() -> dict[Path, int]:
    """How long each of the driver's threads has run, in nanoseconds."""
    times = {}
    for task in Path("/proc").glob("[0-9]*/task/*"):
        with contextlib.suppress(OSError):
            # The benchmark's own name starts like theirs.
            if (name := (task / "comm").read_text()).startswith("softhca") and "bench" not in name:
                times[task] = int((task / "schedstat").read_text().split()[0])
    if not times:
        raise Failure("found none of the driver's threads")
    return times


def busy_percent(seconds: int) -> list[float]:
    readings = [busy_seconds()]
    for _ in range(WINDOWS):
        time.sleep(seconds)
        readings.append(busy_seconds())
    return [100 * (after - before) / seconds for before, after in zip(readings, readings[1:])]


def measure_cpu(bed: Testbed) -> Samples:
    bed.unload(HERE)
    time.sleep(1)
    without = busy_percent(2 * bed.seconds)
    with flow(bed.link("local"), RESTING), flow(bed.link("wire"), RESTING):
        time.sleep(1)
        before = thread_times()
        resting = busy_percent(2 * bed.seconds)
        ran = sum(now - before.get(task, 0) for task, now in thread_times().items())
    return {"% with": resting, "% without": without, "µs in threads": [ran / 1e3]}


def judge_cpu(row: Row, figures: Figures) -> list[Line]:
    resting, without, ran = (figures.median(row.name, name)
                             for name in ("% with", "% without", "µs in threads"))
    more = None if resting is None or without is None else resting - without
    return [Line(["400 idle QPs: time that the driver's threads ran, µs", number(ran)],
                 [at_most(ran, 0, "none")]),
            Line(["400 idle QPs: the machine's busy time, % of a CPU",
                  f"{figures.spread(row.name, '% with')}; with no driver, "
                  f"{figures.spread(row.name, '% without')}"],
                 [at_most(more, 1, "at most {} more")])]


def measure_memory(on_wire: bool, bed: Testbed) -> Samples:
    switch = Path(f"/sys/class/infiniband/{bed.local.device}/force_wire")
    switch.write_text(str(int(on_wire)))
    try:
        return programs.sample(programs.case("growth", "idle_qps", bed.local), 120)
    finally:
        switch.write_text("0")


def judge_memory(row: Row, figures: Figures) -> list[Line]:
    size = figures.median(row.name, "bytes")
    # A QP can't be free, so a figure of zero or less means that nothing was measured.
    return [Line([f"{row.title}, bytes", f"{figures.spread(row.name, 'bytes')}, beside "
                                         f"{number(figures.median(row.name, 'rings'))}"],
                 [Target("at most 4,096", None if size is None else 0 < size <= 4096)])]


ROWS = [
    Row("idle-cpu", "CPU time of idle devices and QPs", (SOFTHCA,), measure_cpu, TABLE, judge_cpu,
        once=True),
    *(Row(f"idle-memory-{link}", f"{place}: kernel memory of an idle RC QP beside its rings",
          (SOFTHCA,), partial(measure_memory, link == "wire"), TABLE, judge_memory, once=True)
      for link, place in (("local", "one device"), ("wire", "wire"))),
]
