# SPDX-License-Identifier: GPL-2.0
"""From an empty cache to two guests, by way of every interruption. This needs root."""

import os
import signal
import tempfile

import vm


class Bootstrap(vm.Case):
    def test_interrupted_twice_then_two_runs_at_once(self):
        home = self.enterContext(tempfile.TemporaryDirectory(prefix="softhca cache "))
        env = os.environ | {"SOFTHCA_CACHE": home}
        self.kill_when(self.start("--build-only", env=env), "dpkg", signal.SIGINT)
        self.kill_when(self.start("--build-only", env=env), "mke2fs", signal.SIGKILL)
        runs = {series: self.start("--kernel", series, "--", "uname", "-r", env=env)
                for series in ("6.12", "7.3")}
        for series, process in runs.items():
            self.assertTrue(self.finish(process)[0].decode().startswith(series))
