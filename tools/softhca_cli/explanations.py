# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The errors that the driver remembers, each with its cause."""

from . import driver, output
from .driver import Row


class Explanation:
    """One error. Documentation/faults.md describes the fields."""

    def __init__(self, row: Row) -> None:
        self.seq = int(row["seq"])
        self.time_ns = int(row["time"])
        self.device = row["device"]
        self.pid = int(row["pid"])
        self.comm = row["comm"]
        self.uid = int(row["uid"])
        self.qp = int(row["qp"]) or None
        self.request = None if row["request"] == "none" else int(row["request"], 0)
        self.kind = row["kind"]
        self.what = row["what"]
        self.count = int(row["count"])
        self.text = row["text"]

    def __str__(self) -> str:
        who = [self.device, f"{self.comm}[{self.pid}]" if self.pid else self.comm]
        if self.qp:
            who.append(f"QP {self.qp}")
        if self.request is not None:
            who.append(f"request {self.request:#x}")
        what = self.what if self.kind in ("drop", "strict") else f"{self.kind} {self.what}"
        times = f" ({self.count} times)" if self.count > 1 else ""
        return output.printable(f"{' '.join(who)}: {what}: {self.text}{times}")

    def __repr__(self) -> str:
        return f"<Explanation {self}>"


def of_device(rows: list[Row], device: str | None) -> list[Explanation]:
    return [Explanation(row) for row in rows if device in (None, row["device"])]


def recent(device: str | None) -> list[Explanation]:
    rows = driver.read("explain")
    driver.devices(rows, device)
    return of_device(rows, device)
