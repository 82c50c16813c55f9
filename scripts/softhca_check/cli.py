# SPDX-License-Identifier: GPL-2.0
"""Runs groups of suites, or the suites whose names match, and ends on the sum of their tallies.

The output of a suite is shown only if it fails.
"""

import argparse
import fnmatch
import os
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor, as_completed

from softhca_vm.cache import CHECKOUT
from softhca_vm.process import tethered

from . import tally
from .matrix import GROUPS, Suite, programs

SUITES = [suite for group in GROUPS.values() for suite in group]


def choose(parser: argparse.ArgumentParser, words: list[str]) -> list[Suite]:
    chosen = []
    for word in words:
        found = GROUPS.get(word) or [s for s in SUITES if fnmatch.fnmatchcase(s.name, word)]
        if not found:
            parser.error(f"no group or suite is called {word}; see --list")
        chosen += found
    return list(dict.fromkeys(chosen))


def run(suite: Suite, verbose: bool) -> tally.Tally:
    start = time.monotonic()
    print(f"start {suite.name}\n", end="", flush=True)
    with subprocess.Popen(tethered(suite.argv), cwd=CHECKOUT, stdin=subprocess.DEVNULL,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                          text=True, errors="replace") as process:
        assert process.stdout
        output = process.stdout.read()
        # Suites share the CPUs, so only this says what one costs.
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    counts = tally.judge(output, process.returncode)
    details = f"$ {suite.command}\n{output.rstrip()}\n" if counts.failed or verbose else ""
    print(f"{details}{'FAIL' if counts.failed else 'ok':5} {suite.name} "
          f"({counts}; {time.monotonic() - start:.0f} s, "
          f"{usage.ru_utime + usage.ru_stime:.0f} s of CPU)\n", end="", flush=True)
    return counts


def prepare(suites: list[Suite]) -> bool:
    """Make the tree first, where its progress shows and sudo can ask for a password."""
    return subprocess.run(tethered(programs(suites).argv), cwd=CHECKOUT).returncode == 0


def run_all(suites: list[Suite], verbose: bool) -> dict[Suite, tally.Tally]:
    results = {suite: run(suite, verbose) for suite in suites if suite.alone}
    # Each of the others keeps about one CPU busy. Past four, memory would run short.
    with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), 4)) as pool:
        running = {pool.submit(run, suite, verbose): suite for suite in suites if not suite.alone}
        results |= {running[done]: done.result() for done in as_completed(running)}
    return results


def main() -> int:
    parser = argparse.ArgumentParser(prog="softhca-check", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="GROUP|SUITE", default=["test"],
                        help=f"{', '.join(GROUPS)}, or a glob such as 'system-*' (default: test)")
    parser.add_argument("--list", action="store_true", help="print their commands, and stop")
    parser.add_argument("-v", dest="verbose", action="store_true", help="show all output")
    args = parser.parse_args()
    suites = choose(parser, args.names)
    if args.list:
        for suite in suites:
            print(f"{suite.name:24} {suite.command}")
        return 0

    # Die at once: the suites are tethered to us.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if not prepare(suites):
        print(tally.Tally(failed=1))
        return 1
    results = run_all(suites, args.verbose)
    if failed := [suite.name for suite, counts in results.items() if counts.failed]:
        print(f"failed: {' '.join(failed)}")
    print(tally.total(list(results.values())))
    return 1 if failed else 0
