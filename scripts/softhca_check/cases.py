# SPDX-License-Identifier: GPL-2.0
"""Runs a directory of unittest cases, and ends on the tally."""

import argparse
import time
import unittest
from pathlib import Path

from .tally import Tally


class Result(unittest.TestResult):
    def __init__(self) -> None:
        super().__init__()
        self.passed = 0
        self.shown = {"failures": 0, "errors": 0}
        self.started = 0.0

    def startTest(self, test: unittest.TestCase) -> None:
        super().startTest(test)
        self.started = time.monotonic()

    def addSuccess(self, test: unittest.TestCase) -> None:
        self.passed += 1
        print(f"ok    {test.id()} ({time.monotonic() - self.started:.1f} s)", flush=True)

    def stopTest(self, test: unittest.TestCase) -> None:
        super().stopTest(test)
        self.show_failures()

    def show_failures(self) -> None:
        """As they come, since the guest may not live to see the end."""
        for kind, found in (("failures", self.failures), ("errors", self.errors)):
            for test, traceback in found[self.shown[kind]:]:
                print(f"FAIL  {test.id()}\n{traceback}", flush=True)
            self.shown[kind] = len(found)


def main(directory: Path, description: str) -> int:
    parser = argparse.ArgumentParser(description=description,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("-k", dest="patterns", action="append", metavar="PATTERN",
                        help="run only tests whose FILE.CLASS.TEST contains this glob; may repeat")
    patterns = parser.parse_args().patterns

    loader = unittest.TestLoader()
    if patterns:
        loader.testNamePatterns = [f"*{pattern}*" for pattern in patterns]
    result = Result()
    loader.discover(str(directory)).run(result)
    result.show_failures()

    failed = {test.id() for test, _ in result.failures + result.errors}
    print(Tally(result.passed, len(failed), len(result.skipped)))
    return 0 if result.passed and not failed else 1
