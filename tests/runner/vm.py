# SPDX-License-Identifier: GPL-2.0
"""Driving scripts/softhca-vm as a user does."""

import contextlib
import os
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

from softhca_vm.cache import CHECKOUT
from softhca_vm.process import tethered

PATIENCE = 600
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


def descendants(pid):
    children = []
    with contextlib.suppress(OSError):
        for task in Path(f"/proc/{pid}/task").iterdir():
            children += map(int, (task / "children").read_text().split())
    return children + [each for child in children for each in descendants(child)]


def name_of(pid):
    """Empty once the process is dead."""
    try:
        return os.path.basename(os.readlink(f"/proc/{pid}/exe"))
    except OSError:
        return ""


class Case(unittest.TestCase):
    runner = CHECKOUT / "scripts/softhca-vm"

    def scratch(self):
        """A directory whose name needs quoting in a shell, in make, in mount and in QEMU."""
        return Path(self.enterContext(tempfile.TemporaryDirectory(prefix="a b,c:'d$")))

    def start(self, *args, **options):
        """With the kernel's rxe unless args say otherwise: a fault in ours isn't the runner's."""
        process = subprocess.Popen(tethered([self.runner, "--driver", "rxe"]) + list(args),
                                   **PIPES | options)
        self.enterContext(process)
        self.addCleanup(process.kill)
        return process

    def finish(self, process, status=0, stdin=None):
        out, err = process.communicate(stdin, PATIENCE)
        self.assertEqual(process.returncode, status, (out[-2000:], err[-4000:]))
        return out, err

    def run_vm(self, *args, status=0, stdin=None, **options):
        return self.finish(self.start(*args, **options), status, stdin)

    def eventually(self, condition, seconds=PATIENCE):
        deadline = time.monotonic() + seconds
        while not condition():
            self.assertLess(time.monotonic(), deadline, "waited in vain")
            time.sleep(0.05)

    def kill_when(self, process, program, signal):
        """Signal the runner alone once it has started that program. All it started must end."""
        self.eventually(lambda: process.poll() is not None or any(
            name_of(pid).startswith(program) for pid in descendants(process.pid)))
        self.assertIsNone(process.poll(), f"it ended without starting {program}")
        started = descendants(process.pid)
        process.send_signal(signal)
        process.wait(30)
        self.eventually(lambda: not any(map(name_of, started)), 10)
