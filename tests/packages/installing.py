# SPDX-License-Identifier: GPL-2.0
"""What the tests of installing share."""

import functools
import re
import shlex
import subprocess
import tempfile
import unittest
from pathlib import Path

from softhca_vm.cache import CHECKOUT
from softhca_vm.process import tethered

GUEST = Path(__file__).parent / "guest"
NAMES = ["libsofthca-dev", "libsofthca1", "softhca", "softhca-dkms", "softhca-rxe-dkms"]


def run(*argv, cwd=CHECKOUT):
    return subprocess.run(tethered(argv), cwd=cwd, stdin=subprocess.DEVNULL, text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace")


def make(*args, cwd=CHECKOUT):
    return run("make", "--no-print-directory", *args, cwd=cwd)


@functools.cache
def make_deb():
    return make("deb")


def three_lines():
    page = (CHECKOUT / "Documentation/install.md").read_text()
    return re.search(r"(?s)```sh\n(.*?)\n```", page)[1].splitlines()


class Case(unittest.TestCase):
    def setUp(self):
        self.home = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="softhca test ")))

    def succeeds(self, result):
        self.assertEqual(result.returncode, 0, result.stdout[-6000:])
        return result.stdout

    def debs(self):
        self.succeeds(make_deb())
        return {path.name.split("_")[0]: path for path in sorted(CHECKOUT.glob("dist/*.deb"))}

    def boot(self, options, steps, timeout=1500, **variables):
        """Run those files of guest/ in a guest that has nothing else of this checkout."""
        variables |= zip(("install_line", "add_line", "rping_line"), three_lines(), strict=True)
        script = [f"{name}={shlex.quote(str(value))}"
                  for name, value in {"checkout": CHECKOUT, **variables}.items()]
        script += [(GUEST / f"{step}.sh").read_text() for step in ("common", *steps)]
        output = self.succeeds(run(CHECKOUT / "scripts/softhca-vm", "--driver", "none", "--timeout",
                                   str(timeout), *options, "--", "bash", "-c",
                                   "\n".join([*script, "echo reached the end"]), cwd=self.home))
        self.assertIn("reached the end", output.splitlines()[-1])
