# SPDX-License-Identifier: GPL-2.0
"""On-demand paging. It runs alone, since it counts pinned pages, and turns swap on."""

import subprocess
from pathlib import Path

from harness import c_cases


class Paging(c_cases.load("Cases", ["paging.c", "-lsofthca"], optimize="-O0")):
    def swap_on(self):
        subprocess.run(["modprobe", "zram", "num_devices=0"], check=True)
        number = Path("/sys/class/zram-control/hot_add").read_text().strip()
        self.addCleanup(Path("/sys/class/zram-control/hot_remove").write_text, number)
        Path(f"/sys/block/zram{number}/disksize").write_text("32M")
        for command in ("mkswap", "swapon"):
            subprocess.run([command, f"/dev/zram{number}"], check=True, stdout=subprocess.DEVNULL)
        self.addCleanup(subprocess.run, ["swapoff", f"/dev/zram{number}"], check=True)

    def setUp(self):
        if "swap" in self.id():
            self.swap_on()
