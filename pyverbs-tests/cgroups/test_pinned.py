# SPDX-License-Identifier: GPL-2.0
"""The limit on pinned memory, and the two files that show it."""

import errno
import os

from .accounts import CGROUPS, MIB, PAGE, PROCESSES, rows, wait_until_equal, write
from .rig import Rig, in_child

NOBODY = 65534


def become_nobody():
    os.setgroups([])
    os.setgid(NOBODY)
    os.setuid(NOBODY)


class Pinning(Rig):
    def setUp(self):
        super().setUp()
        self.parent = self.top.child("parent")
        self.cgroup = self.parent.child("child")
        self.user = self.tenant(self.cgroup, "context", "pd")

    def expect_refused(self, tenant, *args):
        def state():
            return (tenant.locked_bytes(), self.top.rdma(),
                    [(each.pinned(), each.holdings()) for each in self.top.family()])
        before = state()
        with self.fails(errno.ENOMEM):
            tenant.make("mr", *args)
        self.assertEqual(state(), before)


class Limit(Pinning):
    def test_exact_boundary(self):
        self.cgroup.limit(16 * PAGE)
        self.expect_refused(self.user, 17 * PAGE)
        self.user.make("mr", 15 * PAGE)
        self.expect_refused(self.user, 2 * PAGE)
        self.user.make("mr", PAGE)
        self.assertEqual((self.cgroup.pinned(), self.user.locked_bytes()), (16 * PAGE, 16 * PAGE))
        self.expect_refused(self.user, 1)
        self.user.free("mr")
        self.user.make("mr", PAGE)

    def test_whole_pages_count(self):
        self.cgroup.limit(3 * PAGE - 1)
        self.user.make("mr", 2, PAGE - 1)
        self.assertEqual(self.cgroup.pinned(), 2 * PAGE)
        self.expect_refused(self.user, 1)

    def test_registration_that_faults_counts_nothing(self):
        self.cgroup.limit(PAGE)
        with self.fails(errno.EFAULT):
            self.user.make("mr", PAGE, -self.user.do("address") + PAGE)
        self.user.make("mr", PAGE)

    def test_hierarchy(self):
        sibling = self.parent.child("sibling").child("below")
        other = self.tenant(sibling, "context", "pd")
        outsider = self.tenant(self.top.child("outside"), "context", "pd")
        self.parent.limit(10 * PAGE)
        self.cgroup.limit(6 * PAGE)
        sibling.limit(100 * PAGE)

        self.expect_refused(self.user, 7 * PAGE)
        self.user.make("mr", 6 * PAGE)
        self.expect_refused(other, 5 * PAGE)
        other.make("mr", 4 * PAGE)
        outsider.make("mr", 20 * PAGE)
        self.assertEqual([each.pinned() // PAGE for each in self.top.family()],
                         [6, 4, 4, 10, 20, 30])
        self.user.free("mr")
        other.make("mr", 6 * PAGE)

    def test_limit_is_that_of_the_current_cgroup(self):
        self.cgroup.limit(0)
        self.expect_refused(self.user, PAGE)
        self.user.move(self.top.child("roomy"))
        self.user.make("mr", PAGE)
        self.user.move(self.cgroup)
        self.expect_refused(self.user, PAGE)

    def test_racing_registrations(self):
        room = 301
        racers = [self.tenant(self.parent.child(f"racer{n}"), "context", "pd") for n in range(3)]
        self.parent.limit(room * PAGE)
        for _ in range(3):
            for racer in racers:
                racer.start("make", "mr", room + 1, PAGE)
            for racer in racers:
                with self.fails(errno.ENOMEM):
                    racer.answer()
            counts = [racer.do("count", "mr") for racer in racers]
            self.assertEqual((sum(counts), self.parent.pinned()), (room, room * PAGE))
            for racer, count in zip(racers, counts):
                racer.free("mr", count)

    def test_lowered_below_the_count(self):
        self.user.make("mr", 4 * PAGE, count=2)
        self.cgroup.limit(5 * PAGE)
        self.assertEqual((self.cgroup.pinned(), self.user.locked_bytes()), (8 * PAGE, 8 * PAGE))
        self.expect_refused(self.user, PAGE)
        self.user.free("mr")
        self.user.make("mr", PAGE)

    def test_max_lifts_it(self):
        self.cgroup.limit("1M")
        self.assertEqual(self.cgroup.row()["pinned_max"], MIB)
        self.expect_refused(self.user, MIB + PAGE)
        self.cgroup.limit("max")
        self.assertEqual(self.cgroup.row()["pinned_max"], "max")
        self.user.make("mr", MIB + PAGE)

    def test_limit_outlasts_the_tenants(self):
        self.cgroup.limit(PAGE)
        self.user.kill()
        wait_until_equal(self.cgroup.holdings, {})
        self.expect_refused(self.tenant(self.cgroup, "context", "pd"), 2 * PAGE)

    def test_limit_goes_with_its_cgroup(self):
        idle = self.top.child("idle")
        idle.limit(0)
        self.assertEqual(idle.row()["pinned_max"], 0)
        idle.remove()
        wait_until_equal(self.dying, 0)
        self.assertIsNone(idle.row())
        with self.fails(errno.ENOENT):
            idle.limit(0)
        self.tenant(self.top.child("idle"), "context", "pd", "mr")

    def test_removed_cgroup_still_counts_against_its_parent(self):
        self.parent.limit(3 * PAGE)
        self.cgroup.limit(2 * PAGE)
        self.user.make("mr", 2 * PAGE)
        self.user.move(self.parent.child("next"))
        self.cgroup.remove()
        self.expect_refused(self.user, 2 * PAGE)
        self.user.free("mr")
        self.user.make("mr", 3 * PAGE)


class Files(Pinning):
    def test_only_an_administrator_sets_limits(self):
        def as_nobody():
            become_nobody()
            self.cgroup.limit("max")

        def as_root_of_a_user_namespace():
            os.unshare(os.CLONE_NEWUSER)
            self.cgroup.limit("max")

        self.cgroup.limit(PAGE)
        for attempt in (as_nobody, as_root_of_a_user_namespace):
            with self.subTest(attempt.__name__), self.fails(errno.EPERM, errno.EACCES):
                in_child(attempt)
        self.assertEqual(self.cgroup.row()["pinned_max"], PAGE)

    def test_everyone_reads(self):
        def look():
            become_nobody()
            return self.cgroup.pinned(), self.cgroup.total("mrs")
        self.user.make("mr")
        self.assertEqual(in_child(look), (PAGE, 1))

    def test_bad_lines(self):
        dev, cgroup = self.device.name, self.cgroup.id
        self.cgroup.limit(PAGE)
        values = ["", "-1", "x", "1X", "1MM", "1.5M", "maximum", "M", "1 2", str(1 << 64),
                  f"{1 << 44}M"]
        lines = ["\n", dev, f"{dev} {cgroup}", f"{dev} pinned=1", f"{dev} x pinned=1",
                 f"{dev} -1 pinned=1", f"{dev} {cgroup} pinned", f"{dev} {cgroup} locked=1",
                 "x" * 10000, *(f"{dev} {cgroup} pinned={value}" for value in values)]
        a_file = os.stat(f"{self.cgroup.path}/cgroup.procs").st_ino
        for line, error in {**dict.fromkeys(lines, errno.EINVAL),
                            f"absent0 {cgroup} pinned=1": errno.ENODEV,
                            f"{dev} 0 pinned=1": errno.ENOENT,
                            f"{dev} {a_file} pinned=1": errno.ENOENT,
                            f"{dev} {1 << 31} pinned=1": errno.ENOENT}.items():
            with self.subTest(line[:60]), self.fails(error):
                write(CGROUPS, line)
        self.assertEqual(self.cgroup.row()["pinned_max"], PAGE)

    def test_names_are_escaped(self):
        odd = self.top.child("a b\\\té")
        self.user.move(odd)
        self.user.make("mr")
        escaped = self.top.name + r"/a\040b\134\011\303\251"
        self.assertEqual(odd.row()["cgroup"], escaped)
        self.assertEqual([row["cgroup"] for row in odd.rows(PROCESSES)], [escaped])

    def test_reader_in_a_cgroup_namespace(self):
        inner, outer = self.cgroups("box", "box2")

        def look():
            inner.write("cgroup.procs", 0)
            os.unshare(os.CLONE_NEWCGROUP)
            return [sorted((row["cgroup"], row["id"], row["pinned"]) for row in rows(path))
                    for path in (CGROUPS, PROCESSES)]

        # With no controllers below it, a cgroup can have both processes and children.
        os.mkdir(path := f"{inner.path}/below")
        below = os.stat(path).st_ino
        self.tenant(outer, "context", "pd", "mr")
        write(f"{path}/cgroup.procs", self.user.pid)
        self.user.make("mr")
        seen = in_child(look)
        self.user.kill()
        os.rmdir(path)
        self.assertEqual(seen, [[("/", inner.id, PAGE), ("/below", below, PAGE)],
                                [("/below", below, PAGE)]])

    def test_reader_in_a_pid_namespace(self):
        def look():
            os.unshare(os.CLONE_NEWPID)
            return in_child(self.cgroup.holdings)
        self.assertEqual(in_child(look), {0: {"contexts": 1, "pds": 1}})
