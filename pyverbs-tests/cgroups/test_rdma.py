# SPDX-License-Identifier: GPL-2.0
"""The rdma controller covers what ib_core doesn't know of too."""

import errno
import os

from .accounts import MIB, wait_until_equal
from .rig import Rig


class Max(Rig):
    def expect_limited(self, kind, *needs):
        """The limit is the parent's, and has room for two."""
        parent = self.top.child("parent")
        cgroup = parent.child("child")
        tenant = self.tenant(cgroup, "context", "pd", *needs)
        most = cgroup.rdma()[1] + 2
        parent.limit_objects(most)
        tenant.make(kind, count=2)

        def state():
            return (cgroup.rdma(), parent.rdma(), cgroup.holdings(), cgroup.pinned(),
                    os.listdir(f"/proc/{tenant.pid}/fd"))
        full = state()
        self.assertEqual(full[0], (1, most))
        for _ in range(3):
            with self.fails(errno.EAGAIN):
                tenant.make(kind)
        self.assertEqual(state(), full)

        tenant.free(kind)
        wait_until_equal(cgroup.rdma, (1, most - 1))
        tenant.make(kind)
        self.assertEqual(state(), full)

    def test_mr(self):
        self.expect_limited("mr")

    def test_qp(self):
        self.expect_limited("qp", "cq")

    def test_export(self):
        self.expect_limited("export", "mr")

    def test_import(self):
        self.expect_limited("import", "mr", "export")

    def test_ticket(self):
        self.expect_limited("ticket", "cq")


class Exports(Rig):
    def share(self, *flags):
        self.owners, self.importers = self.cgroups("owners", "importers")
        self.owner = self.tenant(self.owners, "context", "pd")
        self.owner.make("mr", MIB)
        self.owner.make("export", *flags)
        self.importer = self.tenant(self.importers, "context", "pd")
        self.importer.take("export", self.owner)
        self.importer.make("import")

    def test_import_is_the_importers_and_the_pages_are_the_owners(self):
        self.share()
        self.importers.limit(0)
        self.importer.make("import")
        self.assertEqual(self.owners.holdings(), {self.owner.pid: {
            "contexts": 1, "pds": 1, "mrs": 1, "exports": 1, "pinned": MIB}})
        self.assertEqual(self.importers.holdings(), {self.importer.pid: {
            "contexts": 1, "pds": 1, "imports": 2}})
        self.assertEqual((self.owners.rdma(), self.importers.rdma()), ((1, 3), (1, 3)))
        self.assertEqual((self.importers.pinned(), self.top.pinned()), (0, MIB))
        self.assertGreater(self.owners.memory(), MIB)
        self.assertLess(self.importers.memory(), MIB // 2)

    def test_last_import_frees_the_export(self):
        self.share()
        self.owner.free("export")
        self.importer.free("export")
        self.assertEqual(self.owners.rdma(), (1, 3))
        self.importer.free("import")
        wait_until_equal(self.owners.rdma, (1, 2))
        self.assertEqual(self.importers.rdma(), (1, 1))

    def test_importer_cannot_keep_a_revoked_export_charged(self):
        self.share()
        self.owner.do("revoke")
        self.assertEqual((self.owners.rdma(), self.importers.rdma()), ((1, 2), (1, 2)))
        self.owner.free("mr")
        self.assertEqual(self.owners.holdings(), {self.owner.pid: {"contexts": 1, "pds": 1}})

    def test_importer_cannot_keep_a_dead_owners_cgroup(self):
        self.share(0)
        self.owner.kill()
        wait_until_equal(self.owners.rdma, (0, 0))
        wait_until_equal(self.owners.row, None)
        self.assertEqual(self.importers.rdma(), (1, 2))

    def test_pages_that_outlive_their_owner_and_its_cgroup(self):
        self.share()
        self.owner.kill()
        self.owners.remove()
        wait_until_equal(self.owners.holdings,
                         {self.owner.pid: {"exports": 1, "pinned": MIB, "dead": 1}})
        self.assertEqual((self.importers.pinned(), self.top.pinned()), (0, MIB))
        self.importer.free("import")
        self.importer.free("export")
        wait_until_equal(self.top.pinned, 0)
        wait_until_equal(self.top.rdma, (1, 1))

    def test_export_of_an_import_is_the_importers(self):
        self.share()
        self.importer.make("export", 0, "import")
        self.assertEqual((self.owners.rdma(), self.importers.rdma()), ((1, 3), (1, 3)))
        self.owner.do("revoke")
        self.assertEqual((self.owners.rdma(), self.importers.rdma()), ((1, 2), (1, 3)))
        self.importer.free("export")
        wait_until_equal(self.importers.rdma, (1, 2))
