# SPDX-License-Identifier: GPL-2.0
"""Events that a tenant never reads are bounded, and it pays for them."""

from .accounts import KIB, MIB, PAGE
from .rig import Rig

MOST, FREE, EVENT = 4096, 8, 64


class Unread(Rig):
    def setUp(self):
        super().setUp()
        self.cgroup = self.top.child("tenant")
        self.deaf = self.looped()

    def looped(self):
        tenant = self.equip(self.tenant(self.cgroup), length=PAGE)
        return self.connect(tenant, tenant)[0]

    def expect_bounded(self, command, kind):
        before = self.cgroup.memory()
        self.deaf.do(command, MOST + 100)
        self.assertGreater(self.cgroup.memory() - before, (MOST - FREE) * EVENT - 32 * KIB)
        self.assertEqual(self.deaf.do("read_events", kind), MOST)
        self.deaf.do(command, 100)
        self.assertEqual(self.deaf.do("read_events", kind), 100)

    def test_of_a_cq(self):
        self.expect_bounded("notify", "cq")

    def test_of_a_qp(self):
        self.expect_bounded("drain", "qp")

    def test_of_a_cgroup(self):
        """An eighth of memory.max has room for two full objects, and little more."""
        self.cgroup.write("memory.max", 4 * MIB)
        tenants = [self.deaf, self.looped(), self.looped()]
        for tenant in tenants:
            tenant.do("notify", MOST)
        self.assertEqual([tenant.do("read_events", "cq") for tenant in tenants],
                         [MOST, MOST, 3 * FREE])
