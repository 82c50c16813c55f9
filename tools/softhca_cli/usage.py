# SPDX-License-Identifier: GPL-2.0
"""A snapshot of who uses what: the driver's rows, summed by cgroup and by device."""

import os
import time

from . import driver
from .driver import COUNTERS, TRAFFIC, Row


class Usage:
    def __init__(self) -> None:
        self.counts = dict.fromkeys(COUNTERS, 0)
        # How far the traffic counters rose since the snapshot before, if there was one.
        self.rises = dict.fromkeys(TRAFFIC, 0)

    def add(self, other: "Usage") -> None:
        for ours, theirs in ((self.counts, other.counts), (self.rises, other.rises)):
            for key, value in theirs.items():
                ours[key] += value

    @property
    def objects(self) -> int:
        return sum(self.counts[key] for key in driver.OBJECTS)


class Process(Usage):
    def __init__(self, row: Row) -> None:
        super().__init__()
        self.pid = int(row["pid"])
        self.comm = row["comm"]
        self.dead = row["dead"] == "1"
        # An older module has fewer.
        self.counts = {key: int(row.get(key, 0)) for key in COUNTERS}


class Cgroup(Usage):
    def __init__(self, row: Row) -> None:
        super().__init__()
        self.path = row["cgroup"]
        self.id = int(row["id"])
        self.removed = row["removed"] == "1"
        self.pinned = int(row["pinned"])
        self.limit = driver.limit_of(row)
        self.processes: list[Process] = []


class Device(Usage):
    def __init__(self, name: str, cgroup_rows: list[Row], process_rows: list[Row]) -> None:
        super().__init__()
        self.name = name
        by_id = {row["id"]: Cgroup(row) for row in cgroup_rows}
        for row in process_rows:
            # The two files aren't read at the same instant.
            if row["id"] not in by_id:
                by_id[row["id"]] = Cgroup({**row, "removed": "0", "pinned_max": "max"})
            by_id[row["id"]].processes.append(Process(row))
        self.cgroups = sorted(by_id.values(), key=lambda c: (c.path.split("/"), c.id))
        self.by_path: dict[str, list[Cgroup]] = {}
        for cgroup in self.cgroups:
            cgroup.processes.sort(key=lambda process: process.pid)
            self.by_path.setdefault(cgroup.path, []).append(cgroup)

    def parent(self, child: Cgroup) -> Usage:
        # A removed cgroup's name can be used again. Ids only grow, and a parent comes first.
        path = child.path
        while path != (above := os.path.dirname(path)):
            path = above
            if older := [cgroup for cgroup in self.by_path.get(path, []) if cgroup.id < child.id]:
                return older[-1]
        return self

    def add_up(self) -> None:
        for cgroup in reversed(self.cgroups):
            for process in cgroup.processes:
                cgroup.add(process)
            # The driver's own count is the one that the limit applies to.
            cgroup.counts["pinned"] = cgroup.pinned
            self.parent(cgroup).add(cgroup)


class Snapshot:
    def __init__(self, wanted: str | None, before: "Snapshot | None" = None) -> None:
        cgroups, processes = driver.read("cgroups"), driver.read("processes")
        self.time = time.monotonic()
        self.seconds = self.time - before.time if before else None
        self.devices = [Device(name, [row for row in cgroups if row["device"] == name],
                               [row for row in processes if row["device"] == name])
                        for name in driver.devices(cgroups + processes, wanted)]
        if before:
            self.compare(before)
        for device in self.devices:
            device.add_up()

    def processes(self) -> dict[tuple[str, int, int], list[Process]]:
        """Lists, since all that are outside our pid namespace have pid 0."""
        found: dict[tuple[str, int, int], list[Process]] = {}
        for device in self.devices:
            for cgroup in device.cgroups:
                for process in cgroup.processes:
                    found.setdefault((device.name, cgroup.id, process.pid), []).append(process)
        return found

    def compare(self, before: "Snapshot") -> None:
        """By process: a cgroup's totals fall when one of its processes goes."""
        earlier = before.processes()
        for identity, processes in self.processes().items():
            candidates = earlier.get(identity, [])
            for process in processes:
                # The same one is the furthest on of those that it could have been. None, if new.
                old = max((old for old in candidates
                           if all(old.counts[key] <= process.counts[key] for key in TRAFFIC)),
                          key=lambda old: sum(old.counts[key] for key in TRAFFIC), default=Usage())
                process.rises = {key: process.counts[key] - old.counts[key] for key in TRAFFIC}

    def rates(self, usage: Usage) -> dict[str, int]:
        """Per second. Rounded up, so that a lone error shows."""
        if not self.seconds:
            return {}
        return {key: -int(-rise // self.seconds) for key, rise in usage.rises.items()}
