# SPDX-License-Identifier: GPL-2.0
"""The process that runs one file of tests, and the report that it leaves."""

import importlib
import json
import signal
import time
import unittest
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from typing import IO, Literal

from .suites import SLOWDOWN, Suite


@dataclass(frozen=True)
class Outcome:
    name: str
    # A test that is still "started" when its process ends has crashed.
    status: Literal["started", "passed", "skipped", "failed"]
    detail: str = ""
    seconds: float = 0


def read_report(report: IO[str]) -> list[Outcome]:
    """The last word on each test."""
    report.seek(0)
    outcomes = (Outcome(**json.loads(line)) for line in report)
    return list({outcome.name: outcome for outcome in outcomes}.values())


def flatten(tests: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for test in tests:
        if isinstance(test, unittest.TestSuite):
            yield from flatten(test)
        else:
            yield test


def run_test(name: str, test: unittest.TestCase) -> Outcome:
    result = unittest.TestResult()
    start = time.monotonic()
    unittest.TestSuite([test]).run(result)
    seconds = time.monotonic() - start

    problems = result.errors + result.failures + result.expectedFailures
    if problems or result.unexpectedSuccesses:
        detail = "".join(f"{where}\n{trace}" for where, trace in problems)
        return Outcome(name, "failed", detail, seconds)
    if result.skipped:
        return Outcome(name, "skipped", result.skipped[0][1], seconds)
    return Outcome(name, "passed", seconds=seconds)


def run_file(suite: Suite, file: str, wanted: Callable[[str], bool], left_out: dict[str, str],
             report: IO[str], progress: IO[str] | None) -> None:
    def tell(outcome: Outcome) -> None:
        print(json.dumps(asdict(outcome)), file=report, flush=True)
        if progress and outcome.status != "started":
            why = "".join(f": {line}" for line in outcome.detail.splitlines()[-1:])
            print(f"  {outcome.status} {outcome.name} ({outcome.seconds:.1f} s){why}",
                  file=progress, flush=True)

    # The default action ends the process even if it is stuck in C.
    signal.alarm(suite.patience * SLOWDOWN)
    module = importlib.import_module(f"{suite.package}.{file}")
    for test in flatten(unittest.defaultTestLoader.loadTestsFromModule(module)):
        name = f"{file}.{'.'.join(test.id().split('.')[-2:])}"
        if not wanted(name):
            continue
        if name in left_out:
            tell(Outcome(name, "skipped", left_out[name]))
            continue
        tell(Outcome(name, "started"))
        signal.alarm(suite.patience * SLOWDOWN)
        tell(run_test(name, test))
