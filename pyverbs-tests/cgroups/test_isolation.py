# SPDX-License-Identifier: GPL-2.0
"""A bad neighbour harms only itself. This reads the kernel's log, so it runs alone."""

import contextlib
import os
import re

from .accounts import KIB, MIB, wait_for
from .rig import Rig
from .tenant import SEND

# What the kernel says when the host takes a CPU away from the guest.
EMULATION = re.compile(r";(hrtimer: interrupt took|clocksource: |sched: DL replenish lagged)")


class Neighbours:
    """The victim checks every byte that it moves, for as long as the trouble lasts."""

    controllers = (*Rig.controllers, "cpu")
    rounds = 1
    qps = 8

    def setUp(self):
        super().setUp()
        self.log = os.open("/dev/kmsg", os.O_RDONLY | os.O_NONBLOCK)
        self.addCleanup(os.close, self.log)
        os.lseek(self.log, 0, os.SEEK_END)
        self.good, self.bad = self.cgroups("good", "bad")
        self.victim = self.pair(self.good, self.good)
        self.neighbour = self.tenant(self.bad)

    def new_log_lines(self):
        lines = []
        with contextlib.suppress(BlockingIOError):
            while True:
                lines.append(os.read(self.log, 8192).decode())
        return [line for line in lines if not EMULATION.search(line)]

    def expect_no_harm(self, trouble):
        """`trouble` returns once it has seen the neighbour misbehave some more."""
        self.victim[0].start("exchange", 128 * KIB)
        for _ in range(self.rounds):
            trouble()
            self.expect_progress(self.good)
        self.assertGreater(self.victim[0].interrupt(), 0)
        self.expect_service(*self.victim)
        self.assertEqual(self.good.total("errors"), 0)
        self.neighbour.kill()
        self.assertEqual(self.new_log_lines(), [])

    def busy(self):
        self.connect(self.equip(self.neighbour, qps=self.qps, depth=8), self.neighbour)

    def flood(self, length):
        self.busy()
        self.neighbour.start("flood", length)
        self.expect_progress(self.bad, "sent_bytes", by=1)

    def test_floods_with_large_messages(self):
        self.flood(MIB)
        self.expect_no_harm(lambda: self.expect_progress(self.bad, "sent_bytes", by=4 * MIB))

    def test_floods_with_small_messages(self):
        self.flood(8)
        self.expect_no_harm(lambda: self.expect_progress(self.bad, by=200))

    def test_sends_bad_keys(self):
        self.neighbour.make_each("context", "pd", "mr")
        self.neighbour.do("aim", self.victim[1].do("address"), self.victim[1].do("rkey"))
        self.neighbour.start("break_qps", 16, 1)
        self.expect_no_harm(lambda: self.expect_progress(self.bad, "errors"))

    def test_never_polls(self):
        self.neighbour.make_each("context", "pd", "mr")
        self.neighbour.aim_at(self.neighbour)
        self.neighbour.start("break_qps", 1, 16)
        self.expect_no_harm(lambda: self.expect_progress(self.bad, "errors"))

    def test_never_posts_receives(self):
        def refusals():
            return self.device.counter("out_of_buffer")

        def refused_again():
            goal = refusals() + 2 * self.qps
            wait_for(refusals, lambda count: count >= goal)

        self.busy()
        self.neighbour.do("post", SEND, 0, 64 * KIB, 8)
        self.expect_no_harm(refused_again)

    def test_is_throttled(self):
        def throttles():
            return self.bad.stat("cpu.stat", "nr_throttled")

        def throttled_again():
            goal = throttles() + 2
            wait_for(throttles, lambda count: count >= goal)

        self.flood(MIB)
        self.bad.write("cpu.max", "2000 50000")
        self.expect_no_harm(throttled_again)

    def test_is_frozen(self):
        self.flood(MIB)
        self.expect_no_harm(self.bad.freeze)


class Local(Neighbours, Rig):
    wire = False


class Wire(Neighbours, Rig):
    wire = True
