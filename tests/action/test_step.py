# SPDX-License-Identifier: GPL-2.0
"""The action's step, run as GitHub would, with a runner and a docker that only take notes."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from softhca_vm import cli
from softhca_vm.cache import CHECKOUT

ACTION = (CHECKOUT / "action.yml").read_text()
DEFAULTS = {name: value.strip("'") for name, value
            in re.findall(r"(?m)^  ([\w-]+):\n    description: .*\n    default: (.*)", ACTION)}
VARIABLES = re.findall(r"(?m)^ +(SOFTHCA_\w+): \$\{\{ inputs\.([\w-]+) \}\}", ACTION)
STEP = re.search(r"(?m)^      run: '(.*)'", ACTION)[1]
SCRIPT = "echo \"$HOME\" 'a  b' `date`\nexit 3\n"

RUNNER = """
json.dump(sys.argv[1:], open("runner.json", "w"))
sys.exit(3)
"""
# As in a container, the command gets only the variables that are named.
DOCKER = """
words = sys.argv[1:]
json.dump(words, open("docker.json", "w"))
names = [name for flag, name in zip(words, words[1:]) if flag == "--env"] + ["PATH"]
os.execve(words[-1], words[-1:], {name: os.environ[name] for name in names if name in os.environ})
"""


class Step(unittest.TestCase):
    def setUp(self):
        self.home = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="a b"))).resolve()
        self.work = self.home / "work"
        self.work.mkdir()
        for name, body in (("action/scripts/softhca-vm", RUNNER), ("bin/docker", DOCKER)):
            (self.home / name).parent.mkdir(parents=True)
            (self.home / name).write_text(f"#!{sys.executable}\nimport json, os, sys{body}")
            (self.home / name).chmod(0o755)
        shutil.copy(CHECKOUT / "scripts/softhca-action", self.home / "action/scripts")

    def step(self, status, **inputs):
        inputs = DEFAULTS | {"run": SCRIPT, "container": "never"} | inputs
        env = {"PATH": f"{self.home}/bin:{os.environ['PATH']}", "GITHUB_WORKSPACE": str(self.work),
               "GITHUB_ACTION_PATH": f"{self.home}/action", "RUNNER_TEMP": f"{self.home}/temp",
               **{variable: inputs[name] for variable, name in VARIABLES}}
        result = subprocess.run(["bash", "-ec", STEP], cwd=self.work, env=env, text=True,
                                capture_output=True)
        self.assertEqual(result.returncode, status, result)
        return result.stdout

    def noted(self, name):
        return json.loads((self.work / f"{name}.json").read_text())

    def test_the_defaults_are_the_runners(self):
        self.step(3)
        given, plain = vars(cli.parse(self.noted("runner"))), vars(cli.parse([]))
        self.assertEqual(given.pop("command")[-1], SCRIPT)
        self.assertEqual(given | {"command": []}, plain | {"timeout": cli.COMMAND_SECONDS})

    def test_every_input_reaches_the_runner_also_through_a_container(self):
        for container in ("never", "always"):
            self.step(3, container=container, packages="g++\nlibfoo-dev\n", prepare=__file__,
                      kernel="6.12", driver="compat", memory="1G", cpus="3", timeout="7")
            args = cli.parse(self.noted("runner"))
            self.assertEqual((args.packages, args.prepare, args.kernel, args.driver, args.memory,
                              args.cpus, args.timeout, args.command[-1]),
                             (["g++", "libfoo-dev"], Path(__file__).resolve(), "6.12", "compat",
                              1024, 3, 7, SCRIPT))
            (self.work / "runner.json").unlink()

    def test_the_container_has_what_the_runner_needs(self):
        for name in ("kernel", "linux"):
            (self.home / name).mkdir()
        (self.home / "kernel/source").symlink_to(self.home / "linux")
        self.step(3, container="always", kernel="../kernel")
        words = self.noted("docker")
        self.assertIn("--privileged", words)
        self.assertEqual([value for flag, value in zip(words, words[1:]) if flag == "--volume"],
                         [f"{self.home / name}:{self.home / name}"
                          for name in ("action", "kernel", "linux", "temp/softhca", "work")])

    def test_bad_inputs_are_named(self):
        self.assertIn("'run' is empty", self.step(2, run=""))
        self.assertIn("'container' is not one of", self.step(2, container="yes"))
