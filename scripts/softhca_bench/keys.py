# SPDX-License-Identifier: GPL-2.0
"""What keys that end cost. keys.c takes the samples.

A sample is the mean time of a step over 25 ms. On rxe, a step registers the buffer, writes it and
deregisters it. On softhca, it arms a use-once key, writes, and polls the key's end.
"""

from . import programs
from .drivers import RXE, SOFTHCA
from .rows import Figures, Line, Row, Samples, Table, at_least, at_most, comparison, number, ratio
from .testbed import Testbed

TABLE = Table("Keys that end", ("median",))
# How each driver lends a buffer for one transfer.
CASES = {SOFTHCA: "use_once", RXE: "registration"}


def measure_transfers(bed: Testbed) -> Samples:
    return programs.sample(programs.case("keys", CASES[bed.driver], bed.local))


def measure_leases(bed: Testbed) -> Samples:
    return programs.sample(programs.case("keys", "leases", bed.local), 180)


def judge_transfers(row: Row, figures: Figures) -> list[Line]:
    lines = []
    for name, size in (("small", "4 KiB"), ("large", "1 MiB")):
        theirs, ours = figures.median(row.name, name, RXE), figures.median(row.name, name)
        lines.append(Line([f"{size} {row.title}", comparison(theirs, ours)],
                          [at_least(ratio(theirs, ours), 3)]))
    return lines


def judge_leases(row: Row, figures: Figures) -> list[Line]:
    many, none = (figures.median(row.name, name) for name in ("many", "none"))
    best = ratio(*(min(figures.values(row.name, name), default=None) for name in ("many", "none")))
    return [Line([row.title, f"{comparison(many, none)}; of the fastest samples, {number(best)}"],
                 [at_most(ratio(many, none), 1.05)])]


ROWS = [
    Row("keys-once", "WRITE registered for it on rxe, against a use-once key", tuple(CASES),
        measure_transfers, TABLE, judge_transfers),
    Row("keys-leases", "4 KiB WRITE beside 100,000 live leases, against none", (SOFTHCA,),
        measure_leases, TABLE, judge_leases, once=True),
]
