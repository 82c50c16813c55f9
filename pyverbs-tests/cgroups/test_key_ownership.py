# SPDX-License-Identifier: GPL-2.0
"""The rule of ownership, for memory and its keys."""

from . import ownership
from .accounts import PAGE, wait_until_equal
from .rig import Rig


class Mr(ownership.Ownership):
    kind, count, pinned_by_each = "mr", 64, PAGE


class Mw(ownership.Ownership):
    kind = "mw"


class Ticket(ownership.Ownership):
    kind, needs, count = "ticket", ("context", "pd", "cq"), 64


class Export(ownership.Ownership):
    kind, needs, count = "export", ("context", "pd", "mr"), 32


class Import(ownership.Ownership):
    kind, needs, count = "import", ("context", "pd", "mr", "export"), 64


class SharedContext(Rig):
    def test_importer_destroys_by_handle_and_makes_its_own(self):
        first, second = self.cgroups("first", "second")
        owner = self.tenant(first, "context", "pd", "mr", "export", "import")
        owner.free("export")
        importer = self.tenant(second)
        for kind in ("context", "pd", "mr", "import"):
            importer.take(kind, owner)
        self.assertEqual((first.rdma(), second.rdma()), ((1, 4), (0, 0)))

        importer.make("mr", 2 * PAGE)
        self.assertEqual(second.holdings(), {importer.pid: {"mrs": 1, "pinned": 2 * PAGE}})
        self.assertEqual((first.rdma(), second.rdma()), ((1, 4), (0, 1)))
        self.assertEqual((first.pinned(), second.pinned()), (PAGE, 2 * PAGE))

        importer.free("import")
        importer.free("mr", 2)
        importer.free("pd")
        wait_until_equal(first.holdings, {owner.pid: {"contexts": 1}})
        self.assertEqual((first.rdma(), second.rdma()), ((1, 0), (0, 0)))
        self.assertEqual(self.top.pinned(), 0)
