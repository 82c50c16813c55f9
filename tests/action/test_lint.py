# SPDX-License-Identifier: GPL-2.0
"""actionlint reads only workflows, and an action only where one uses it. So it gets a project."""

import shutil
import subprocess
import tempfile
import textwrap
import unittest
from pathlib import Path

from softhca_vm import cache
from softhca_vm.process import run

ACTION = (cache.CHECKOUT / "action.yml").read_text()
EXAMPLE = (cache.CHECKOUT / "examples/ci/github.yml").read_text()


def find_actionlint():
    """Debian 13 has no package of it."""
    if found := shutil.which("actionlint"):
        return found
    home = cache.directory() / "actionlint"
    if not home.exists() and not shutil.which("micromamba"):
        print("action.yml is not checked: install actionlint, or micromamba to fetch it")
        raise unittest.SkipTest("no actionlint")
    cache.make_once(home, lambda partial: run(
        ["micromamba", "create", "--yes", "--prefix", partial, "--override-channels",
         "--channel", "conda-forge", "actionlint"]))
    return home / "bin/actionlint"


def steps_as_workflow(action):
    """It doesn't look into a composite action's steps, but does into a reusable workflow's."""
    inputs, _, runs = action.partition("\ninputs:\n")[2].partition("runs:\n")
    typed = inputs.replace("    description:", "    type: string\n    description:")
    return (f"on:\n  workflow_call:\n    inputs:\n{textwrap.indent(typed, '    ')}"
            "jobs:\n  steps:\n    runs-on: ubuntu-24.04\n"
            + textwrap.indent(runs.replace("  using: composite\n", ""), "  "))


class Lint(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.actionlint = find_actionlint()

    def complaints(self, action, example):
        project = Path(self.enterContext(tempfile.TemporaryDirectory()))
        for name, text in {".git/HEAD": "", "softhca/action.yml": action,
                           ".github/workflows/example.yml": example,
                           ".github/workflows/steps.yml": steps_as_workflow(action)}.items():
            (project / name).parent.mkdir(parents=True, exist_ok=True)
            (project / name).write_text(text)
        result = subprocess.run([self.actionlint, "-oneline"], cwd=project, text=True,
                                stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        self.assertEqual(bool(result.returncode), bool(result.stdout), result)
        return result.stdout

    def test_the_action_and_the_example_are_clean(self):
        self.assertEqual(self.complaints(ACTION, EXAMPLE), "")

    def test_a_mistake_in_either_would_be_seen(self):
        self.assertIn("cpuz", self.complaints(ACTION, EXAMPLE.replace("cpus:", "cpuz:")))
        self.assertIn("cpuz", self.complaints(ACTION.replace(".cpus", ".cpuz"), EXAMPLE))
        self.assertIn("compost", self.complaints(ACTION.replace("composite", "compost"), EXAMPLE))
