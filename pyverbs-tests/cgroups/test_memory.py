# SPDX-License-Identifier: GPL-2.0
"""The driver's memory is in memory.current. This measures the machine, so it runs alone."""

import errno
import os
import re
import signal

from .accounts import KIB, MIB, PAGE, numbers, read, wait_for, wait_until_equal, write
from .rig import RESIDUE, Rig
from .tenant import RC, UC, Died


def kernel_memory():
    """All that is neither free, nor a process's, nor a file's."""
    write("/proc/sys/vm/stat_refresh", 1)
    zones, info = read("/proc/zoneinfo"), numbers(read("/proc/meminfo"))
    free_on_cpus = sum(map(int, re.findall(r"count:\s+(\d+)", zones))) * PAGE
    others = sum(info[key] for key in ("MemFree", "AnonPages", "Cached", "Buffers"))
    return (info["MemTotal"] - others) * KIB - free_on_cpus


class Share(Rig):
    scale = 1

    def expect_charged(self, least, *orders):
        """Each order is a kind, a count and arguments. They take at least `least` bytes."""
        cgroup = self.top.child("tenant")
        tenant = self.tenant(cgroup, "context", "pd", "cq")
        tenant.make("mr", 4 * MIB)

        def sample():
            anonymous = numbers(read(f"/proc/{tenant.pid}/smaps_rollup"))["Anonymous"] * KIB
            return cgroup.memory() - anonymous, kernel_memory()

        before = sample()
        for kind, count, *args in orders:
            tenant.make(kind, *args, count=count * self.scale)
        charged, grown = (now - then for now, then in zip(sample(), before))
        print(f"{self.id()}: charged {charged} of {grown} bytes")
        self.assertGreater(grown, least * self.scale)
        # On the debug kernel, the growth includes its sanitizers' records, which are nobody's.
        sanitized = os.path.exists("/sys/kernel/debug/kmemleak")
        self.assertGreaterEqual(charged, 0.95 * (least * self.scale if sanitized else grown))
        tenant.kill()
        self.collect_change(cgroup)

    def collect_change(self, cgroup):
        """
        On Linux 7.3, an object that is freed in an interrupt of another free stays in
        memory.current, though not in "slab", until its cgroup next allocates one.
        """
        def slab():
            cgroup.reclaim()
            return cgroup.stat("memory.stat", "slab")

        wait_for(slab, lambda left: left <= RESIDUE)
        self.tenant(cgroup, "context")

    def test_large_queues(self):
        self.expect_charged(24 * MIB, ("cq", 2, 100_000), ("qp", 2, RC, 16_000), ("srq", 2, 32_000))

    def test_small_queues(self):
        self.expect_charged(12 * MIB, ("cq", 1000), ("qp", 1000))

    def test_small_mrs(self):
        self.expect_charged(2 * MIB, ("mr", 10_000))

    def test_page_tables(self):
        self.expect_charged(3 * MIB, ("mr", 500, 4 * MIB))


class Features(Rig):
    def test_faulted_pages_and_device_memory(self):
        cgroups = self.cgroups("one", "other")
        tenants = [self.tenant(cgroup, "context", "pd") for cgroup in cgroups]
        for cgroup, tenant in zip(cgroups, tenants):
            for command in ("page_in", "device_memory"):
                before = cgroup.memory()
                self.assertEqual(tenant.do(command, 16 * MIB), 0)
                self.assertGreater(cgroup.memory() - before, 15 * MIB, command)
            with self.fails(errno.ENOMEM):
                tenant.do("device_memory", 1)


class Max(Rig):
    def expect_only_it_suffers(self, most, kind, *args):
        small, other = self.cgroups("small", "other")
        victim = self.pair(other, other)
        greedy = self.tenant(small, "context", "pd")
        small.write("memory.max", most)
        try:
            with self.fails(errno.ENOMEM):
                greedy.make(kind, *args, count=most // 64)
        except Died:
            self.assertEqual(greedy.status, -signal.SIGKILL)
            self.assertEqual(small.stat("memory.events", "oom_kill"), 1)
        self.assertGreater(small.stat("memory.events", "max"), 0)
        # A task that is being killed may overdraw, by what it was allocating.
        self.assertLess(int(small.read("memory.peak")), most + MIB)

        self.expect_service(*victim)
        victim[0].make(kind, *args, count=4)
        self.assertEqual(set(numbers(other.read("memory.events")).values()), {0})

    def test_rings(self):
        self.expect_only_it_suffers(8 * MIB, "cq", 4000)

    def test_objects_that_ib_core_allocates(self):
        self.expect_only_it_suffers(MIB, "pd")


class Backlog(Rig):
    """UC has no window, so nothing but the bound holds its packets back."""

    wire = True

    def expect_bounded(self, memory_max, qps, bound):
        senders, receivers = self.cgroups("senders", "receivers")
        receivers.write("memory.max", memory_max)
        sender, _ = self.pair(senders, receivers, qps=qps, qp_type=UC, depth=8)
        idle = receivers.memory()
        receivers.freeze()
        sender.start("flood", MIB)

        def backlog():
            waiting = receivers.total("backlog")
            self.assertLessEqual(waiting, bound)
            self.assertLess(receivers.charged() - idle, bound + MIB)
            return waiting

        wait_for(backlog, lambda waiting: waiting > bound * 0.75)
        wait_for(lambda: receivers.charged() - idle, lambda more: more > bound * 0.75, "the charge")
        goal = senders.total("sent_bytes") + 2 * bound
        wait_for(lambda: (backlog(), senders.total("sent_bytes")), lambda now: now[1] > goal)

        sender.kill()
        receivers.freeze(False)
        wait_until_equal(backlog, 0)
        wait_for(receivers.memory, lambda now: now < idle + 256 * KIB)

    def test_of_one_qp(self):
        self.expect_bounded("max", 1, 4 * MIB)

    def test_of_a_cgroup(self):
        self.expect_bounded(16 * MIB, 4, 2 * MIB)
