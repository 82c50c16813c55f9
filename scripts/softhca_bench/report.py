# SPDX-License-Identifier: GPL-2.0
"""The results, as Markdown, as JSON and in one line."""

import json
import os
from dataclasses import asdict, dataclass, field

from .rows import Figures, Line, Row, Target

VERDICTS = {True: "", False: ": **missed**", None: ": not judged"}


def platform() -> str:
    return f"Linux {os.uname().release} under {os.environ['SOFTHCA_ACCEL'].upper()}"


def table_line(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


@dataclass
class Report:
    rows: list[Row]
    runs: int
    seconds: int
    figures: Figures = field(default_factory=Figures)
    # The reasons, by row and driver.
    failed: dict[tuple[str, str], str] = field(default_factory=dict)
    unavailable: dict[tuple[str, str], str] = field(default_factory=dict)

    def lines(self, row: Row) -> list[Line]:
        return row.judge(row, self.figures)

    def targets(self) -> list[tuple[Row, Target]]:
        return [(row, target) for row in self.rows for line in self.lines(row)
                for target in line.targets]

    def missed(self) -> list[str]:
        return list(dict.fromkeys(row.name for row, each in self.targets() if each.met is False))

    def markdown(self) -> str:
        text = [f"{platform()}. Medians, with the lowest and the highest sample; "
                f"--runs {self.runs} --seconds {self.seconds}."]
        for table in dict.fromkeys(row.table for row in self.rows if row.table):
            text += ["", f"## {table.title}", "", table_line(["", *table.columns, "target"]),
                     "|---" * (len(table.columns) + 2) + "|"]
            text += [table_line([*line.cells, "; ".join(each.text + VERDICTS[each.met]
                                                        for each in line.targets)])
                     for row in self.rows if row.table == table for line in self.lines(row)]
        if self.unavailable:
            text += ["", "## Not measured", ""]
        for reason in dict.fromkeys(self.unavailable.values()):
            names = dict.fromkeys(row for (row, _), why in self.unavailable.items()
                                  if why == reason)
            text.append(f"- {reason}: {', '.join(names)}")
        if self.failed:
            text += ["", "## Failed", ""]
        text += [f"- {row}, {driver}: {why.splitlines()[0]}"
                 for (row, driver), why in self.failed.items()]
        return "\n".join(text) + "\n"

    def json(self) -> str:
        def reasons(row: Row, kind: dict[tuple[str, str], str]) -> dict[str, str]:
            return {driver: why for (name, driver), why in kind.items() if name == row.name}

        return json.dumps({
            "kernel": os.uname().release, "accelerator": os.environ["SOFTHCA_ACCEL"],
            "runs": self.runs, "seconds": self.seconds,
            "rows": {row.name: {"title": row.title, "samples": self.figures.samples[row.name],
                                "lines": [asdict(line) for line in self.lines(row)],
                                "failed": reasons(row, self.failed),
                                "unavailable": reasons(row, self.unavailable)}
                     for row in self.rows}}, ensure_ascii=False, indent=1) + "\n"

    def summary(self) -> str:
        verdicts = [target.met for _, target in self.targets()]
        judged = len(verdicts) - verdicts.count(None)
        parts = [f"bench: {verdicts.count(True)} of {judged} targets met on {platform()}"]
        if None in verdicts:
            parts.append(f"{verdicts.count(None)} not judged")
        if self.missed():
            parts.append(f"missed: {', '.join(self.missed())}")
        if self.failed:
            parts.append(f"failed: {', '.join(dict.fromkeys(row for row, _ in self.failed))}")
        return "; ".join(parts)
