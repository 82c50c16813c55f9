# SPDX-License-Identifier: GPL-2.0
"""What all subcommands share."""

import os
import shutil
import subprocess
import sys

import machine


class Command(machine.Case):
    def test_help_and_the_man_page_have_everything(self):
        page = (machine.TOOLS / "softhca.8").read_text().replace("\\-", "-")
        for name in machine.main.COMMANDS:
            self.assertIn(name, self.succeeds("--help"))
            self.assertIn(f".SS softhca {name}", page)
            for option in sys.modules[f"softhca_cli.{name}"].OPTIONS:
                self.assertIn(f"--{option.rstrip('=')}", self.succeeds(name, "--help"))
                self.assertIn(f"--{option.rstrip('=')}", page)

    def test_bad_command_lines(self):
        self.fails(2, "name a command")
        self.fails(2, "not a command", "\033bottom")
        self.fails(2, "--bogus", "top", "--bogus")

    def test_without_the_module(self):
        shutil.rmtree(self.proc)
        for words in (["top"], ["limit"], ["limit", "hca0", self.root, "pinned=1"]):
            self.fails(1, "module is not loaded", *words)

    def test_a_closed_pipe_is_silent_and_a_full_disk_is_not(self):
        reader, writer = os.pipe()
        os.close(reader)
        self.addCleanup(os.close, writer)
        self.assertEqual(self.softhca("top", "--interval=0.01", stdout=writer), (141, "", ""))
        with open("/dev/full", "wb") as full:
            self.fails(1, "No space left", "top", stdout=full.fileno())

    def test_installed_it_starts_without_slow_imports(self):
        subprocess.run(["make", "-s", "-C", machine.TOOLS, "install", f"DESTDIR={self.home}"],
                       check=True)
        self.assertTrue((self.home / "usr/share/bash-completion/completions/softhca").is_file())
        for name in machine.main.COMMANDS:
            log = subprocess.run([sys.executable, "-BES", "-X", "importtime",
                                  self.home / "usr/bin/softhca", name, "--help"],
                                 capture_output=True, text=True, check=True).stderr
            # Not re, which getopt itself brings in on an older Python.
            self.assertNotRegex(log, r"(?m) (typing|argparse|dataclasses|json|pyverbs)$")
