# SPDX-License-Identifier: GPL-2.0
"""The cases of a C program in c/, as unittest tests. The guest compiles it."""

import os
import subprocess
import tempfile
import unittest
from collections.abc import Callable
from pathlib import Path

from . import device
from .suites import TOP

SOURCES = TOP / "c"


def build(files: list[str], optimize: str) -> int:
    """The program, as a descriptor, so that nothing is left behind however we end."""
    with tempfile.TemporaryDirectory() as directory:
        program = Path(directory, "cases")
        subprocess.run(["cc", optimize, "-pipe", "-pthread", "-Wall", "-Wextra", "-Werror",
                        "-o", program, "rig.c", *files, "-libverbs"], cwd=SOURCES, check=True)
        return os.open(program, os.O_RDONLY)


def load(name: str, files: list[str], optimize: str) -> type[unittest.TestCase]:
    """A test runs on the usual device, unless a subclass gives it another as `device`."""
    program = build(files, optimize)
    usual = device.find()

    def run(*args: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run([f"/proc/self/fd/{program}", *args], pass_fds=[program], text=True,
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)

    def as_test(case: str) -> Callable[[unittest.TestCase], None]:
        def test(self: unittest.TestCase) -> None:
            dev = getattr(self, "device", usual)
            result = run(dev.name, str(dev.gid(4).index), str(dev.gid(6).index), case)
            self.assertEqual(result.returncode, 0, result.stdout)
        return test

    listing = run()
    listing.check_returncode()
    return type(name, (unittest.TestCase,),
                {f"test_{case}": as_test(case) for case in listing.stdout.split()})
