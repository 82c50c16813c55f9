# SPDX-License-Identifier: GPL-2.0
"""The base of the tests that read explanations, on either link."""

import contextlib
import os
import re
from dataclasses import dataclass

from harness import device
from own.host import eventually
from own.rig import Rig

EXPLAIN = "/proc/driver/softhca/explain"
ROW = re.compile(r"seq=(\d+) time=(\d+) device=(\S+) pid=(\d+) comm=(\S*) uid=(\d+) qp=(\d+) "
                 r"request=(\w+) kind=(\w+) what=(\w+) count=(\d+) text=(.+)")


@dataclass(frozen=True)
class Row:
    seq: int
    time: int
    device: str
    pid: int
    comm: str
    uid: int
    qp: int
    request: int | None
    kind: str
    what: str
    count: int
    text: str

    @classmethod
    def parse(cls, line):
        match = ROW.fullmatch(line)
        if not match:
            raise AssertionError(f"not a row: {line!r}")
        seq, time, name, pid, comm, uid, qp, request, kind, what, count, text = match.groups()
        return cls(int(seq), int(time), name, int(pid), comm, int(uid), int(qp),
                   None if request == "none" else int(request, 0), kind, what, int(count), text)

    def says(self, *phrases):
        """Each as whole words, so that 64 isn't found in 4064."""
        return all(re.search(rf"(?<!\w){re.escape(phrase)}(?!\w)", self.text) for phrase in phrases)


def read_rows(after=0):
    with open(EXPLAIN, encoding="ascii") as file:
        rows = [Row.parse(line.rstrip("\n")) for line in file]
    return [row for row in rows if row.seq > after]


@contextlib.contextmanager
def setting(name, line):
    path = device.DEVICES / device.find().name / name
    path.write_text(line)
    try:
        yield
    finally:
        path.write_text("off")


class ExplainedRig(Rig):
    wire = False

    def setUp(self):
        self.device = device.find()
        self.enterContext(self.device.forced_onto_wire(self.wire))
        self.last_seq = max((row.seq for row in read_rows()), default=0)
        super().setUp()

    def rows(self, **fields):
        """Those that have come since the test began, and have these fields."""
        return [row for row in read_rows(self.last_seq)
                if all(getattr(row, name) == value for name, value in fields.items())]

    def expect_row(self, label, *phrases, **fields):
        """`label` is KIND/WHAT. The row is this process's, unless `fields` has a pid."""
        kind, what = label.split("/")
        fields = {"kind": kind, "what": what, "device": self.device.name, "pid": os.getpid(),
                  **fields}
        found = eventually(lambda: [row for row in self.rows(**fields) if row.says(*phrases)])
        if not found:
            self.fail("\n".join([f"no row of {fields} says {phrases}:", *map(str, self.rows())]))
        return found[0]
