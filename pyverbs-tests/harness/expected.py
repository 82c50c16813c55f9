# SPDX-License-Identifier: GPL-2.0
"""The committed lists of what each test must do. README.md has their format."""

import re
from pathlib import Path

HEADING = re.compile(r"\[(?:pass|(?P<skip>skip(?P<drop_in> on the drop-in)?): (?P<reason>.+))\]")

# From a test's name to why it skips, or to None if it passes.
Expected = dict[str, str | None]


def load(path: Path, drop_in: bool) -> Expected:
    expected: Expected = {}
    heading = None
    for number, line in enumerate(path.read_text().splitlines(), 1):
        if not line or line.startswith("#"):
            continue
        if match := HEADING.fullmatch(line):
            heading = match
        elif not heading or not re.fullmatch(r"[\w.]+", line) or line in expected:
            raise ValueError(f"{path}:{number}: neither a heading nor a new test under one")
        elif heading["drop_in"] and not drop_in:
            expected[line] = None
        else:
            expected[line] = heading["reason"]
    return expected
