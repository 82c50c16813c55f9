# SPDX-License-Identifier: GPL-2.0
"""A mock machine: the driver's files, sysfs and a cgroup2 mount, in a temporary directory."""

import json
import os
import sys
import tempfile
import traceback
import unittest
from pathlib import Path
from unittest import mock

TOOLS = Path(__file__).resolve().parents[2] / "tools"
sys.path.insert(0, str(TOOLS))

# The subcommands too, so that each run needn't compile them.
from softhca_cli import (apply, capture, cgroupfs, doctor, driver, explain,  # noqa: E402, F401
                         fault, limit, main, strict, top)


def escape(value):
    return "".join(chr(byte) if 32 < byte < 127 and byte != ord("\\") else f"\\{byte:03o}"
                   for byte in os.fsencode(str(value)))


class Case(unittest.TestCase):
    def setUp(self):
        self.home = Path(self.enterContext(tempfile.TemporaryDirectory())).resolve()
        self.proc, self.root = self.home / "proc", self.home / "cgroup fs"
        for name in ("proc/cgroups", "proc/processes", "sys/hca0/force_wire",
                     "sys/hca1/force_wire", "sys/mlx5_0/node_desc", "cgroup fs/cgroup.procs"):
            (self.home / name).parent.mkdir(parents=True, exist_ok=True)
            (self.home / name).touch()
        self.enterContext(mock.patch.multiple(driver, PROC=str(self.proc),
                                              DEVICES=str(self.home / "sys")))
        self.enterContext(mock.patch.object(cgroupfs, "MOUNTINFO", str(self.home / "mountinfo")))
        self.mount()

    def mount(self, root="/", kind="cgroup2"):
        device = self.root.stat().st_dev
        (self.home / "mountinfo").write_text(
            "20 1 0:5 / /proc rw - proc proc rw\n"
            f"21 1 {os.major(device)}:{os.minor(device)} {escape(root)} {escape(self.root)} "
            f"rw shared:9 - {kind} none rw\n")

    def mkdir(self, path):
        directory = self.root / path.lstrip("/")
        directory.mkdir(parents=True, exist_ok=True)
        return directory

    def add_row(self, name, row):
        with open(self.proc / name, "a") as file:
            print(*(f"{key}={escape(value)}" for key, value in row.items()), "later=x", file=file)

    def cgroup(self, path, id, **values):
        self.add_row("cgroups", {"device": "hca0", "cgroup": path, "id": id, "removed": 0,
                                 "pinned": 0, "pinned_max": "max", **values})

    def process(self, path, id, pid, **values):
        self.add_row("processes", {"device": "hca0", "cgroup": path, "id": id, "pid": pid,
                                   "comm": "app", "dead": 0, **dict.fromkeys(driver.COUNTERS, 0),
                                   **values})

    def softhca(self, *words, stdout=None):
        """In a child, for real streams and a real status."""
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
            pid = os.fork()
            if not pid:
                try:
                    os.dup2(stdout or out.fileno(), 1)
                    os.dup2(err.fileno(), 2)
                    os._exit(main.main([str(word) for word in words]))
                finally:
                    traceback.print_exc()
                    os._exit(99)
            status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
            out.seek(0)
            err.seek(0)
            return status, out.read().decode(), err.read().decode()

    def succeeds(self, *words, **options):
        status, out, err = self.softhca(*words, **options)
        self.assertEqual((status, err), (0, ""))
        return out

    def table(self, *words):
        return [" ".join(line.split()) for line in self.succeeds(*words).splitlines()]

    def json(self, *words):
        return json.loads(self.succeeds(*words, "--json"))

    def fails(self, status, cause, *words, **options):
        got, out, err = self.softhca(*words, **options)
        self.assertEqual((got, out), (status, ""), (words, err))
        self.assertRegex(err, r"\Asofthca: [^\0-\x1f]+\n\Z")
        self.assertIn(cause, err)
