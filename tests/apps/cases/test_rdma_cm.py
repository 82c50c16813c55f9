# SPDX-License-Identifier: GPL-2.0
"""Connections that come and go, as a busy server sees them."""

import re
from pathlib import Path

import hosts
from app import PROGRAMS, App, rdma_listener

ROUNDS = 10000
WARM_UP = 1000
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
    def test_10000_connections(self):
        address = self.server.addresses[4]
        with self.carrying(ROUNDS):
            jobs = self.start_pair(
                lambda host, port, server: f"{PROGRAMS}/reconnect "
                f"{'client' if server else 'server'} {address} {port} {ROUNDS}", 4, rdma_listener)
            used = {}
            for done in range(WARM_UP, ROUNDS + 1, WARM_UP):
                for job in jobs:
                    job.expect(f"{done} rounds\n")
                used[done] = memory_in_use()
                print(done, used[done], __import__("time").monotonic(), flush=True)
        # Both are still there, with whatever their contexts have gathered.
        hosts.eventually(lambda: memory_in_use() < used[WARM_UP] + SLACK,
                         f"memory to be as it was; KiB by round: {used}", 30)
