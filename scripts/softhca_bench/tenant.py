# SPDX-License-Identifier: GPL-2.0
"""A tenant is a cgroup with the cpu, cpuset and memory controllers. The machine's CPU time too."""

import contextlib
import itertools
import os
import time
from collections.abc import Iterator
from pathlib import Path

ROOT = Path("/sys/fs/cgroup")
PERIOD_US = 100_000
numbers = itertools.count()


class Tenant:
    def __init__(self, path: Path) -> None:
        self.path = path

    def write(self, file: str, value: object) -> None:
        (self.path / file).write_text(str(value))

    def enter(self, command: str) -> str:
        return f"echo $$ > {self.path}/cgroup.procs && {command}"

    def throttle(self, percent: int | None) -> None:
        self.write("cpu.max", f"{PERIOD_US * percent // 100 if percent else 'max'} {PERIOD_US}")

    def cpu_seconds(self) -> float:
        counts = dict(map(str.split, (self.path / "cpu.stat").read_text().splitlines()))
        return int(counts["usage_usec"]) / 1e6


@contextlib.contextmanager
def tenant(cpu: int | None = None) -> Iterator[Tenant]:
    (ROOT / "cgroup.subtree_control").write_text("+cpu +cpuset +memory")
    made = Tenant(ROOT / f"bench-{os.getpid()}-{next(numbers)}")
    made.path.mkdir()
    try:
        if cpu is not None:
            made.write("cpuset.cpus", cpu)
        yield made
    finally:
        # If a process hangs on in it, the row has a better error to report than this.
        with contextlib.suppress(OSError):
            made.path.rmdir()


def busy_seconds() -> float:
    """Of all CPUs, from any origin. Idle time is measured, where busy time is only sampled."""
    with open("/proc/stat") as stat:
        now, ticks = time.monotonic(), stat.readline().split()
    idle, iowait, stolen = int(ticks[4]), int(ticks[5]), int(ticks[8])
    return (os.sysconf("SC_NPROCESSORS_ONLN") * now
            - (idle + iowait + stolen) / os.sysconf("SC_CLK_TCK"))
