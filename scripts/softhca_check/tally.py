# SPDX-License-Identifier: GPL-2.0
"""The line that every test program ends on."""

import re
from typing import NamedTuple

LINE = re.compile(r"(\d+) passed, (\d+) failed, (\d+) skipped")


class Tally(NamedTuple):
    passed: int = 0
    failed: int = 0
    skipped: int = 0

    def __str__(self) -> str:
        return f"{self.passed} passed, {self.failed} failed, {self.skipped} skipped"


def total(tallies: list[Tally]) -> Tally:
    return Tally(*map(sum, zip(*tallies)))


def judge(output: str, status: int) -> Tally:
    """What a program's run counts for. It has failed unless its line and its status both agree."""
    lines = output.splitlines()
    # After a failure, make or the runner may have had the last word.
    candidates = reversed(lines) if status else lines[-1:]
    match = next(filter(None, map(LINE.fullmatch, candidates)), None)
    tally = Tally(*map(int, match.groups())) if match else Tally()
    if not tally.failed and (status or not tally.passed):
        return tally._replace(failed=1)
    return tally
