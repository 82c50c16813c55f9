# SPDX-License-Identifier: GPL-2.0
"""The completion for bash, held to what the command takes."""

import re
import subprocess
import sys

import machine
from softhca_cli import settings

SCRIPT = """
. "$1"
compopt() { [ "$2" != default ] || echo FILES; }
_softhca_devices() { echo hca0; }
COMP_LINE=$2 COMP_POINT=${#2}
_softhca softhca "$3"
echo "${COMPREPLY[@]}"
"""


class Completion(machine.Case):
    def offers(self, line, wanted):
        got = subprocess.check_output(["bash", "-c", SCRIPT, "-", machine.TOOLS / "completion.bash",
                                       f"softhca {line}", re.split("[ =]", line)[-1]], text=True)
        self.assertCountEqual(got.split(), wanted, line)

    def test_commands_and_options(self):
        self.offers("", [*machine.main.COMMANDS, "--help"])
        for name in machine.main.COMMANDS:
            options = ["help", *sys.modules[f"softhca_cli.{name}"].OPTIONS]
            self.offers(f"{name} --", [f"--{option.rstrip('=')}" for option in options])

    def test_settings(self):
        self.offers("fault hca0 ", ["off", *(f"{key}=" for key in settings.FAULT_KEYS)])
        self.offers("strict hca0 on ", ["on", "off", *(f"{key}=" for key in settings.STRICT_KEYS)])
        for key, names in {**settings.CHOICES, **settings.LISTS,
                           "status": settings.STATUSES.values()}.items():
            self.offers(f"fault hca0 drop=5% {key}=", names)
        self.offers("fault hca0 type=rc,u", ["rc,uc", "rc,ud"])

    def test_devices_and_files(self):
        for line in ("fault --json ", "capture -c 3 h", "capture -w out "):
            self.offers(line, ["hca0"])
        for line in ("capture hca0 ", "capture -w ", "fault hca0 cgroup=/s", "limit hca0 "):
            self.offers(line, ["FILES"])
