# SPDX-License-Identifier: GPL-2.0
"""Measures softhca, its drop-in and the kernel's rxe, which take turns in each run.

"make bench" runs all of it. For a part:

    make bench BENCH='--only wire-*,loss5-write --drivers softhca --runs 1'
    scripts/softhca-vm -- scripts/softhca-bench --only local-write

The drop-in needs a guest with --driver compat. The guests-* rows need a second one, with
--peer 'scripts/softhca-bench --serve &'. The status is 1 if a target is missed or a row fails.
"""

import argparse
import os
import statistics
import time
from fnmatch import fnmatchcase
from pathlib import Path

from . import charging, growth, idle, incast, keys, neighbours, peer, sharing, sizes, speed
from .drivers import DRIVERS, LIMIT
from .machine import Failure, Unavailable
from .report import Report, platform
from .rows import Row, number
from .testbed import Testbed

# Those that leave the kernel much to free come last.
ROWS = [*speed.ROWS, *sizes.ROWS, *charging.ROWS, *neighbours.ROWS, *incast.ROWS, *idle.ROWS,
        *sharing.ROWS, *keys.ROWS, *growth.ROWS]
TURNS = [*DRIVERS, LIMIT]
CHECKOUT = Path(__file__).resolve().parents[2]


def words(text: str) -> list[str]:
    return text.split(",")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="softhca-bench", description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--list", action="store_true", help="name the rows, and stop")
    parser.add_argument("--only", type=words, default=["*"], metavar="GLOB[,GLOB]",
                        help="the rows to run")
    parser.add_argument("--drivers", type=words, default=TURNS, metavar="NAME[,NAME]",
                        help=f"of {','.join(TURNS)}")
    parser.add_argument("--runs", type=int, default=3, help="of each driver (default: 3)")
    parser.add_argument("--seconds", type=int, default=1, help="of each run (default: 1)")
    parser.add_argument("--output", type=Path, default=CHECKOUT / "bench-results", metavar="DIR",
                        help="for the tables, the JSON and the plots (default: bench-results)")
    parser.add_argument("--serve", action="store_true", help="be the second guest")
    args = parser.parse_args()
    if args.runs < 1 or args.seconds < 1:
        parser.error("it takes at least one run of one second")
    for driver in set(args.drivers) - set(TURNS):
        parser.error(f"{driver} is none of {', '.join(TURNS)}")
    rows = [row for row in ROWS if set(row.drivers) & set(args.drivers)]
    for glob in args.only:
        if not any(fnmatchcase(row.name, glob) for row in rows):
            parser.error(f"no row of those drivers matches {glob}: see --list")
    args.rows = [row for row in rows if any(fnmatchcase(row.name, glob) for glob in args.only)]
    if not args.list and os.environ.get("SOFTHCA_DRIVER") not in ("softhca", "compat"):
        parser.error("this needs a guest with softhca: run \"make bench\"")
    return args


def measure(row: Row, bed: Testbed, report: Report) -> str:
    """A row that has failed isn't tried again with that driver: a hang is slow."""
    try:
        samples = row.measure(bed)
    except Unavailable as reason:
        report.unavailable[row.name, bed.driver] = str(reason)
        return f"not measured: {reason}"
    except (Failure, OSError, ArithmeticError, LookupError, ValueError) as error:
        why = str(error) if isinstance(error, Failure) else repr(error)
        report.failed[row.name, bed.driver] = why
        return f"FAILED: {why}"
    report.figures.add(row.name, bed.driver, samples)
    return ", ".join(f"{number(statistics.median(each))} {name}" for name, each in samples.items())


def main() -> int:
    args = parse_arguments()
    if args.list:
        for row in args.rows:
            print(f"{row.name:26}{row.title} ({', '.join(row.drivers)})")
        return 0
    if args.serve:
        peer.serve()

    bed, report = Testbed(args.seconds), Report(args.rows, args.runs, args.seconds)
    args.output.mkdir(parents=True, exist_ok=True)
    for run in range(args.runs):
        for bed.driver in filter(args.drivers.__contains__, TURNS):
            for row in args.rows:
                if bed.driver in row.drivers and not (run and row.once) and \
                        (row.name, bed.driver) not in report.failed | report.unavailable:
                    start = time.monotonic()
                    outcome = measure(row, bed, report)
                    print(f"run {run + 1} of {args.runs}, {time.monotonic() - start:4.1f} s: "
                          f"{row.name}, {bed.driver}: {outcome}", flush=True)
            # After each turn, in case the guest doesn't survive the next.
            (args.output / "results.json").write_text(report.json())
            (args.output / "results.md").write_text(report.markdown())
    sizes.draw(report.figures, platform(), args.output)
    print(f"\n{report.markdown()}\n{report.summary()}")
    return 1 if report.missed() or report.failed else 0
