# SPDX-License-Identifier: GPL-2.0
"""What a victim on one CPU keeps beside a bad neighbour that cpuset holds to the other.

Each is a tenant with a requester and a responder, on the same devices and the same link. A sample
of the victim is 150 ms of 64 KiB WRITEs, 16 at a time, and 150 ms of 64 B WRITEs, one at a time,
each timed from its post to its completion. Samples with a neighbour, started afresh each time,
alternate with samples without. Each is compared with the mean of those on either side of it, and
the median of those ratios is judged.

The guest's two CPUs may share a core or a busy host, so that any work on one slows the other. A
loop that does nothing therefore runs on the neighbour's CPU, at idle priority, both with and
without the neighbour: the baseline is a neighbour that merely spins. The victim's figures with
that loop stopped too are shown as "alone", and are not judged.
"""

import contextlib
import os
import signal
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from . import programs
from .drivers import SOFTHCA
from .flow import MIB, Flow, Load, flow
from .machine import HERE
from .rows import Figures, Line, Row, Samples, Table, at_least, at_most, number
from .tenant import Tenant, tenant
from .testbed import Link, Testbed

TABLE = Table("A victim beside a bad neighbour",
              ("MiB/s: alone, baseline, beside it", "% of the bandwidth kept",
               "99th percentile, µs: alone, baseline, beside it", "times the latency", "errors"))
VICTIM = Load("victim", 65536, qps=1, depth=16)
VICTIM_CPU, NEIGHBOUR_CPU = 0, 1
SAMPLE_SECONDS = 0.3
ROUNDS = 5
SPINNER = f"exec chrt --idle 0 taskset -c {NEIGHBOUR_CPU} sh -c 'while :; do :; done'"
# So much is outstanding that the transfer outlasts a sample.
LONG_TRANSFER = Load("spinning", 4 * MIB, qps=16, depth=16)


@dataclass(frozen=True)
class Neighbour:
    title: str
    load: Load
    # What befalls it once it is under way.
    fate: Callable[[Tenant], None] = lambda tenant: None

    @contextlib.contextmanager
    def present(self, link: Link) -> Iterator[None]:
        with tenant(NEIGHBOUR_CPU) as own, flow(link, self.load, own, own) as traffic:
            self.fate(own)
            yield
            # It raises a failure if the neighbour has died, and so has bothered nobody.
            traffic.board()
            own.throttle(None)


NEIGHBOURS = {
    "flood": Neighbour("floods with 64 QPs", Load("spinning", 65536, qps=64, depth=16)),
    "bad-keys": Neighbour("sends bad keys", Load("bad_keys", 65536, qps=16, depth=16)),
    "no-polls": Neighbour("never polls", Load("never_polls", 65536, qps=16, depth=64)),
    "no-receives": Neighbour("never posts receives", Load("no_receives", 65536, qps=64, depth=16)),
    "throttled": Neighbour("is throttled to 5% in mid-transfer", LONG_TRANSFER,
                           lambda tenant: tenant.throttle(5)),
    "frozen": Neighbour("is frozen in mid-transfer", LONG_TRANSFER,
                        lambda tenant: tenant.write("cgroup.freeze", 1)),
}


def sample(victim: Flow) -> dict[str, float]:
    taken = victim.board().samples
    os.kill(victim.requester, signal.SIGUSR1)
    time.sleep(SAMPLE_SECONDS)
    victim.wait_until(lambda board: board.samples > taken)
    return {unit: values[-1]
            for unit, values in programs.parse(HERE.output(victim.requester)).items()}


def measure(link_name: str, neighbour: Neighbour, bed: Testbed) -> Samples:
    link = bed.link(link_name)
    with tenant(VICTIM_CPU) as own, flow(link, VICTIM, own, own) as victim:
        # The first only warms it up.
        alone = [sample(victim) for _ in range(2)][1:]
        beside: list[dict[str, float]] = []
        with HERE.running(SPINNER):
            time.sleep(0.1)
            baseline = [sample(victim)]
            while len(beside) < ROUNDS * bed.seconds and not victim.board().errors:
                with neighbour.present(link):
                    beside.append(sample(victim))
                # The kernel frees the last of the neighbour.
                time.sleep(0.1)
                baseline.append(sample(victim))
        alone.append(sample(victim))
        samples: Samples = {"errors": [victim.board().errors]}

    for unit, name, scale in (("MiB/s", "% kept", 100), ("µs", "times the latency", 1)):
        for kind, taken in (("alone", alone), ("baseline", baseline), ("beside", beside)):
            samples[f"{unit} {kind}"] = [each[unit] for each in taken]
        samples[name] = [scale * 2 * each[unit] / (before[unit] + after[unit]) if each[unit] else 0
                         for before, each, after in zip(baseline, beside, baseline[1:])]
    return {name: values for name, values in samples.items() if values}


def judge(row: Row, figures: Figures) -> list[Line]:
    def medians(unit: str) -> str:
        return "; ".join(number(figures.median(row.name, f"{unit} {kind}"))
                         for kind in ("alone", "baseline", "beside"))

    errors = figures.median(row.name, "errors")
    return [Line([row.title, medians("MiB/s"), figures.spread(row.name, "% kept"), medians("µs"),
                  figures.spread(row.name, "times the latency"), number(errors)],
                 [at_least(figures.median(row.name, "% kept"), 80, "at least {}%"),
                  at_most(figures.median(row.name, "times the latency"), 3, "at most {} times"),
                  at_most(errors, 0, "no error")])]


ROWS = [Row(f"victim-{link}-{name}", f"{place}: the neighbour {neighbour.title}", (SOFTHCA,),
            partial(measure, link, neighbour), TABLE, judge, once=True)
        for link, place in (("local", "one device"), ("wire", "wire"))
        for name, neighbour in NEIGHBOURS.items()]
