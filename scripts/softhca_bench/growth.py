# SPDX-License-Identifier: GPL-2.0
"""Whether softhca slows down as there is more of something.

Active QPs: perftest, with one QP and with 1,000, each with its default of 128 WRITEs outstanding.
The single QP is sampled both before and after the thousand.

Creation: a sample is the mean time over a batch, of 25 QPs or 250 MRs of one page. "The first" is
the median of the first 21 batches, and "the last" that of the last 21. Nothing is destroyed.

Registration: the pages are present already, and the sizes take turns. It counts as linear if a MiB
of 1 GiB costs at most twice as much as a MiB of 16 MiB. Huge pages are transparent ones of 2 MiB.
"""

from functools import partial

from . import perftest, programs
from .drivers import SOFTHCA
from .rows import Figures, Line, Row, Samples, Table, Target, at_least, at_most, comparison, ratio
from .testbed import Testbed

TABLE = Table("Growth", ("median",))


def measure_active(link: str, size: int, bed: Testbed) -> Samples:
    def rate(qps: int, seconds: int) -> float:
        return perftest.per_second(bed.link(link), f"ib_write_bw -s {size} -m 4096 -q {qps}",
                                   seconds)

    before = rate(1, 2 * bed.seconds)
    return {"many": [rate(1000, 6 * bed.seconds)], "one": [before, rate(1, 2 * bed.seconds)]}


def judge_active(row: Row, figures: Figures) -> list[Line]:
    many, one = (figures.median(row.name, name) for name in ("many", "one"))
    return [Line([row.title, comparison(many, one, "a second")], [at_least(ratio(many, one), 0.7)])]


def measure_case(case: str, bed: Testbed) -> Samples:
    return programs.sample(programs.case("growth", case, bed.local), 180)


def judge_creation(row: Row, figures: Figures) -> list[Line]:
    last, first = (figures.median(row.name, name) for name in ("last", "first"))
    return [Line([row.title, comparison(last, first)], [at_most(ratio(last, first), 2)])]


def judge_registration(row: Row, figures: Figures) -> list[Line]:
    little, much, huge = (figures.median(row.name, name)
                          for name in ("small-16", "small-1024", "huge-1024"))
    times = ratio(huge, much)
    return [Line(["registering 1 GiB, against 16 MiB", comparison(much, little, "µs a MiB")],
                 [at_most(ratio(much, little), 2)]),
            Line(["registering 1 GiB of huge pages, against small ones",
                  comparison(huge, much, "µs a MiB")],
                 [Target("less than 1", None if times is None else times < 1)])]


ROWS = [
    *(Row(f"growth-{link}-{name}", f"{place}: {what} WRITEs on 1,000 QPs, against one", (SOFTHCA,),
          partial(measure_active, link, size), TABLE, judge_active, once=True)
      for link, place in (("local", "one device"), ("wire", "wire"))
      for name, what, size in (("rate", "64 B", 64), ("write", "64 KiB", 65536))),
    *(Row(f"growth-{case}", title, (SOFTHCA,), partial(measure_case, case), TABLE, judge, once=True)
      for case, title, judge in (
          ("registration", "registration against size, and of huge pages", judge_registration),
          ("qps", "creating the 50,000th QP, against the first", judge_creation),
          ("mrs", "creating the 500,000th MR, against the first", judge_creation))),
]
