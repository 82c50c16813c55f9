# SPDX-License-Identifier: GPL-2.0
"""A resource is charged to the cgroup that its creator was in, until it is freed by anyone."""

from .accounts import KIB, wait_for, wait_until_equal
from .rig import Rig


class Ownership(Rig):
    """What the objects depend on is made in `home`, so that `first` holds nothing else."""

    kind = ""
    needs = ("context", "pd")
    # So many that their memory shows among whole pages.
    count = 128
    least_memory = 8 * KIB
    pinned_by_each = 0

    def setUp(self):
        super().setUp()
        self.home, self.first, self.second = self.cgroups("home", "first", "second")
        self.creator = self.tenant(self.home, *self.needs)
        self.at_home = self.home.rdma()
        self.creator.move(self.first)
        self.creator.make(self.kind, count=self.count)
        self.expect_charged(self.first)

    def usage(self, count):
        return (count, 0) if self.kind == "context" else (0, count)

    def expect_charged(self, cgroup, **extra):
        pinned = self.count * self.pinned_by_each
        holding = {f"{self.kind}s": self.count, **({"pinned": pinned} if pinned else {}), **extra}
        wait_until_equal(cgroup.holdings, {self.creator.pid: holding})
        row = cgroup.row()
        self.assertEqual((row["pinned"], row["removed"]), (pinned, cgroup.removed))
        if not cgroup.removed:
            self.assertEqual(row["cgroup"], cgroup.name)
            self.assertEqual(cgroup.rdma(), self.usage(self.count))

    def expect_nothing(self, cgroup):
        wait_until_equal(cgroup.holdings, {})
        wait_until_equal(cgroup.row, None)
        if not cgroup.removed:
            wait_until_equal(cgroup.rdma, (0, 0))

    def expect_freed_by(self, free):
        self.expect_nothing(self.second)
        goal = self.first.memory() - self.least_memory
        free()
        self.expect_nothing(self.first)
        self.expect_nothing(self.second)
        wait_for(self.first.memory, lambda now: now <= goal, f"wanted {goal}, but the memory")

    def free_in(self, tenant):
        self.expect_freed_by(lambda: tenant.free(self.kind, self.count))
        self.assertEqual(self.home.rdma(), self.at_home)

    def let_go(self):
        """The creator keeps its objects, but for those that are descriptors."""
        if self.kind in ("context", "export"):
            self.creator.free(self.kind, self.count)

    def test_task_moves_and_frees(self):
        self.creator.move(self.second)
        self.expect_charged(self.first)
        self.free_in(self.creator)

    def test_new_ones_go_to_the_new_cgroup(self):
        self.creator.move(self.second)
        before = self.first.memory()
        self.creator.make(self.kind, count=self.count)
        self.expect_charged(self.first)
        self.expect_charged(self.second)
        self.assertLessEqual(self.first.memory(), before)
        self.assertGreaterEqual(self.second.memory(), self.least_memory)
        self.creator.free(self.kind, self.count)
        self.free_in(self.creator)

    def test_child_frees(self):
        child = self.tenant(self.second, parent=self.creator)
        self.let_go()
        self.expect_charged(self.first)

        # A ring's pages last until both have unmapped them.
        def free():
            child.free(self.kind, self.count)
            self.expect_nothing(self.first)
            self.assertEqual(self.home.rdma(), self.at_home)
            if self.kind in ("cq", "qp", "srq"):
                self.creator.kill()
        self.expect_freed_by(free)

    def test_importer_frees(self):
        """By closing the last descriptor, which is the one way that works for every kind."""
        importer = self.tenant(self.second)
        for kind in ("context", "export"):
            for index in range(self.creator.do("count", kind)):
                importer.take(kind, self.creator, index)
        self.creator.kill()
        self.expect_charged(self.first, dead=1)

        def close():
            for kind in ("context", "export"):
                importer.free(kind, importer.do("count", kind))
        self.expect_freed_by(close)

    def test_creator_is_dead(self):
        child = self.tenant(self.second, parent=self.creator)
        self.creator.kill()
        self.expect_charged(self.first, dead=1)
        self.free_in(child)

    def test_cgroup_is_removed(self):
        self.creator.move(self.second)
        everything = self.top.rdma(), self.top.pinned()
        self.first.remove()
        self.expect_charged(self.first)
        self.assertEqual((self.top.rdma(), self.top.pinned()), everything)

        self.creator.free(self.kind, self.count)
        self.expect_nothing(self.first)
        self.expect_nothing(self.second)
        wait_until_equal(self.top.rdma, self.at_home)
        wait_until_equal(self.top.pinned, self.home.pinned())
