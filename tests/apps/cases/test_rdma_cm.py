# SPDX-License-Identifier: GPL-2.0
"""Connections that come and go, as a busy server sees them."""

import re
from pathlib import Path

import hosts
from app import PROGRAMS, App, rdma_listener

# A round mostly waits, so several pairs share the 10,000.
PAIRS, ROUNDS = 4, 2500
# The program reports after this many, and the first report is the baseline.
STEP = 250
# In KiB. A leak of 256 bytes in each round would be more.
SLACK = 2048


def memory_in_use():
    """In KiB: all that is neither free nor a cache, the kernel's and the programs' alike."""
    info = dict(re.findall(r"(\w+): +(\d+)", Path("/proc/meminfo").read_text()))
    # MemFree leaves out the free pages that each CPU keeps at hand.
    at_hand = sum(map(int, re.findall(r"count: +(\d+)", Path("/proc/zoneinfo").read_text())))
    spare = sum(int(info[name]) for name in ("MemFree", "Buffers", "Cached", "SReclaimable"))
    return int(info["MemTotal"]) - spare - 4 * at_hand


class RdmaCm(App):
    def start_on(self, cpu):
        # An emulated CPU takes very long to interrupt another, which each munmap() would do.
        return self.start_pair(
            lambda host, port, server: f"taskset -c {cpu} {PROGRAMS}/reconnect "
            f"{'client' if server else 'server'} {self.server.addresses[4]} {port} {ROUNDS}",
            4, rdma_listener)

    def test_10000_connections(self):
        used = {}
        with self.carrying(PAIRS * ROUNDS):
            jobs = [job for pair in range(PAIRS) for job in self.start_on(pair % 2)]
            for done in range(STEP, ROUNDS + 1, STEP):
                for job in jobs:
                    job.expect(f"(?m)^{done} rounds$")
                used[PAIRS * done] = memory_in_use()
        # The programs are still there, with whatever their contexts have gathered.
        hosts.eventually(lambda: memory_in_use() < used[PAIRS * STEP] + SLACK,
                         f"memory to be as it was; KiB by round: {used}", 30)
