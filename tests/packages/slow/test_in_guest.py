# SPDX-License-Identifier: GPL-2.0
"""All three lines of the manual, in a running guest. DKMS compiles the module there."""

import shutil

import installing


class InGuest(installing.Case):
    def test_three_lines(self):
        (self.home / "dist").mkdir()
        for deb in self.debs().values():
            shutil.copy(deb, self.home / "dist")
        # DKMS builds for the running kernel and the newest in /boot, and this one is both.
        self.boot(["--kernel", "6.12"], ["install"], timeout=7200)
