# SPDX-License-Identifier: GPL-2.0
"""What sharing a region costs. sharing.c takes the samples.

The region's pages are present before it is registered, so registering pays for no fault. An
import's memory is the fall in the machine's free memory over 20,000 imports.
"""

from functools import partial

from . import programs
from .drivers import SOFTHCA
from .rows import (Figures, Line, Row, Samples, Table, Target, at_least, at_most, comparison,
                   number, ratio)
from .testbed import Testbed

TABLE = Table("Sharing a region", ("median",))
# As in sharing.c.
PROCESSES = 1000


def measure(case: str, bed: Testbed) -> Samples:
    return programs.sample(programs.case("sharing", case, bed.local), 120)


def judge_crowd(row: Row, figures: Figures) -> list[Line]:
    verified = figures.median(row.name, "verified")
    seconds = ratio(figures.median(row.name, "crowd_us"), 1e6)
    return [Line([row.title, f"{number(verified)}, in {number(seconds)} s"],
                 [at_least(verified, PROCESSES, "{}")])]


def judge_times(row: Row, figures: Figures) -> list[Line]:
    register, large, small = (figures.median(row.name, f"{name}_us")
                              for name in ("register", "large", "small"))
    return [Line([title, comparison(one, other)], [target(ratio(one, other), bound)])
            for title, one, other, target, bound in (
                ("time to register 1 GiB, against importing it", register, large, at_least, 100),
                ("time to import 1 GiB, against 4 KiB", large, small, at_most, 2))]


def judge_memory(row: Row, figures: Figures) -> list[Line]:
    size = figures.median(row.name, "bytes")
    # An import can't be free, so a figure of zero or less means that nothing was measured.
    return [Line([f"{row.title}, bytes", figures.spread(row.name, "bytes")],
                 [Target("at most 2,048", None if size is None else 0 < size <= 2048)])]


ROWS = [Row(f"sharing-{case}", title, (SOFTHCA,), partial(measure, case), TABLE, judge, once=True)
        for case, title, judge in (
            ("crowd", "processes that moved verified data through 1 GiB", judge_crowd),
            ("times", "time to register a region, and to import it", judge_times),
            ("memory", "kernel memory of an import of 1 GiB", judge_memory))]
