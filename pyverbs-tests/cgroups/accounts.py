# SPDX-License-Identifier: GPL-2.0
"""What the kernel says of a cgroup: in its own files, and in the driver's two."""

import contextlib
import os
import re
import time

from harness import device
from harness.suites import SLOWDOWN

ROOT = "/sys/fs/cgroup"
CGROUPS = "/proc/driver/softhca/cgroups"
PROCESSES = "/proc/driver/softhca/processes"
KINDS = ("context", "pd", "cq", "qp", "srq", "mr", "mw", "ah", "ticket", "export", "import")
KIB, PAGE, MIB = 1 << 10, 1 << 12, 1 << 20
# Seconds to wait for what must come.
PATIENCE = 40 * SLOWDOWN
KTHREADD = 2


def wait_for(probe, accept=bool, what=""):
    """The first result of `probe` that is accepted."""
    deadline = time.monotonic() + PATIENCE
    while True:
        late = time.monotonic() > deadline
        if accept(result := probe()):
            return result
        if late:
            raise AssertionError(f"{what or probe.__name__} stays at {result}")
        time.sleep(0.005)


def wait_until_equal(probe, wanted, what=""):
    wait_for(probe, lambda got: got == wanted, f"wanted {wanted}, but {what or probe.__name__}")


def read(path):
    with open(path, "rb", buffering=0) as file:
        return file.read().decode()


def write(path, value):
    fd = os.open(path, os.O_WRONLY)
    try:
        os.write(fd, str(value).encode())
    finally:
        os.close(fd)


def numbers(text):
    """Of lines that each begin with a name and a number."""
    return {name: int(value) for name, value in re.findall(r"^([^\s:]+):?\s+(\d+)", text, re.M)}


def rows(path, having=""):
    return [{key: int(value) if value.isdigit() else value
             for key, value in (word.split("=", 1) for word in line.split(" "))}
            for line in read(path).splitlines() if having in line]


class Cgroup:
    """Queries are of the device under test, unless they name another."""

    def __init__(self, name, controllers=()):
        self.name = name
        self.path = ROOT + name
        self.controllers = controllers
        self.children = []
        self.removed = False
        self.limits_objects = False
        os.mkdir(self.path)
        self.id = os.stat(self.path).st_ino

    def child(self, name):
        if not self.children:
            self.write("cgroup.subtree_control", " ".join(f"+{c}" for c in self.controllers))
        self.children.append(Cgroup(f"{self.name}/{name}", self.controllers))
        return self.children[-1]

    def family(self):
        """Children before their parents."""
        return [each for child in self.children for each in child.family()] + [self]

    def remove(self):
        if not self.removed:
            # Or Linux 6.12 would crash when the device goes: see Documentation/cgroups.md.
            if self.limits_objects:
                self.limit_objects("max")
            os.rmdir(self.path)
            self.removed = True

    def read(self, file):
        return read(f"{self.path}/{file}")

    def write(self, file, value):
        write(f"{self.path}/{file}", value)

    def stat(self, file, key):
        return int(re.search(rf"^{key} (\d+)", self.read(file), re.M)[1])

    def freeze(self, frozen=True):
        self.write("cgroup.freeze", int(frozen))
        wait_until_equal(lambda: self.stat("cgroup.events", "frozen"), frozen, "frozen")

    def cpu_seconds(self):
        return self.stat("cpu.stat", "usage_usec") / 1e6

    def charged(self):
        return int(self.read("memory.current"))

    def reclaim(self):
        """Drops its caches, and what each CPU has charged in advance."""
        # An idle CPU holds on to the last address space that it ran, even a dead one. And the
        # write waits only for the CPU that it runs on to give back what it has in advance.
        cpus = os.sched_getaffinity(0)
        for cpu in cpus:
            os.sched_setaffinity(0, {cpu})
            self.write("memory.high", 0)
        os.sched_setaffinity(0, cpus)
        self.write("memory.high", "max")

    def memory(self):
        """To the page, in a cgroup that is idle."""
        before = None
        while before != (now := self.charged()) and now:
            before = now
            self.reclaim()
        return now

    def rdma(self, dev=None):
        """Its contexts, and its other objects."""
        pattern = rf"^{dev or device.find().name} hca_handle=(\d+) hca_object=(\d+)"
        return tuple(map(int, re.search(pattern, self.read("rdma.current"), re.M).groups()))

    def rows(self, path, dev=None):
        return [row for row in rows(path, f" id={self.id} ")
                if row["device"] == (dev or device.find().name)]

    def row(self, dev=None):
        found = self.rows(CGROUPS, dev)
        assert len(found) <= 1, found
        return found[0] if found else None

    def pinned(self, dev=None):
        return row["pinned"] if (row := self.row(dev)) else 0

    def limit(self, pinned, dev=None):
        write(CGROUPS, f"{dev or device.find().name} {self.id} pinned={pinned}\n")

    def limit_objects(self, most):
        self.limits_objects = True
        self.write("rdma.max", f"{device.find().name} hca_object={most}")

    def total(self, key):
        return sum(row[key] for row in self.rows(PROCESSES))

    def holdings(self, dev=None):
        """For each process, whatever isn't zero of its objects, its pinned bytes and `dead`."""
        keys = [f"{kind}s" for kind in KINDS] + ["pinned", "dead"]
        found = self.rows(PROCESSES, dev)
        by_pid = {row["pid"]: {key: row[key] for key in keys if row[key]} for row in found}
        assert len(by_pid) == len(found), found
        return by_pid


class KernelThreads:
    """The CPU time that is no tenant's."""

    def __init__(self):
        self.before = self.sample()

    @staticmethod
    def sample():
        nanoseconds = {}
        for pid in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                _, parent, *_ = read(f"/proc/{pid}/stat").rpartition(")")[2].split()
                if int(parent) == KTHREADD:
                    nanoseconds[pid] = int(read(f"/proc/{pid}/schedstat").split()[0])
        assert nanoseconds
        return nanoseconds

    def seconds(self):
        return sum(now - self.before.get(pid, 0) for pid, now in self.sample().items()) / 1e9
