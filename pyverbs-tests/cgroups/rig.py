# SPDX-License-Identifier: GPL-2.0
"""The base of the test cases: a tree of cgroups, and tenants in it."""

import contextlib
import itertools
import os
import pickle
import unittest

from harness import device

from .accounts import KIB, MIB, PAGE, PROCESSES, ROOT, Cgroup, wait_for, wait_until_equal, write
from .tenant import RC, READ, SEND, WRITE, ancestor

SERIALS = itertools.count()
DEPTH = 256
# Slab objects are charged by the page, and each CPU leaves its change with the cgroup.
RESIDUE = (os.cpu_count() + 1) * PAGE


def in_child(work):
    """What `work` returns or raises in a forked process, which it may change for good."""
    ours, theirs = os.pipe()
    if not (pid := os.fork()):
        try:
            try:
                result = work()
            except Exception as error:
                result = error
            os.write(theirs, pickle.dumps(result))
        finally:
            os._exit(0)
    os.close(theirs)
    with open(ours, "rb") as pipe:
        result = pickle.loads(pipe.read())
    os.waitpid(pid, 0)
    if isinstance(result, Exception):
        raise result
    return result


class Rig(unittest.TestCase):
    """
    A test ends by killing its tenants and removing its cgroups. It fails unless
    every counter is back at zero by then, and no cgroup is left dying.
    """

    controllers = ("memory", "rdma")
    # False or True chooses the link, for the whole device. None leaves it as it is.
    wire = None

    def setUp(self):
        self.device = device.find()
        self.tenants = []
        write(f"{ROOT}/cgroup.subtree_control", " ".join(f"+{c}" for c in self.controllers))
        self.top = Cgroup(f"/test-{os.getpid()}-{next(SERIALS)}", self.controllers)
        self.addCleanup(self.remove_cgroups)
        self.addCleanup(self.kill_tenants)
        if self.wire is not None:
            self.enterContext(self.device.forced_onto_wire(self.wire))
            self.traffic = self.device.traffic()

    def tearDown(self):
        self.kill_tenants()
        if self.wire is not None:
            self.expect_link()
        wait_until_equal(self.top.rdma, (0, 0))
        wait_until_equal(self.top.pinned, 0)
        for cgroup in self.top.family()[:-1]:
            wait_until_equal(cgroup.holdings, {})
            if not cgroup.removed and not cgroup.children:
                wait_for(cgroup.memory, lambda now: now <= RESIDUE, f"the memory of {cgroup.name}")
        for cgroup in self.top.family()[:-1]:
            cgroup.remove()
        wait_until_equal(self.dying, 0)
        self.assertEqual([cgroup.row() for cgroup in self.top.family() if cgroup.row()], [])

    def kill_tenants(self):
        for tenant in self.tenants:
            tenant.kill()

    def remove_cgroups(self):
        for cgroup in self.top.family():
            cgroup.remove()

    def dying(self):
        if count := self.top.stat("cgroup.stat", "nr_dying_descendants"):
            self.top.reclaim()
        return count

    def expect_link(self):
        now = self.device.traffic()
        if self.wire:
            self.assertEqual(now.local_requests, self.traffic.local_requests)
            self.assertGreater(now.packets, self.traffic.packets)
        else:
            self.assertGreater(now.local_requests, self.traffic.local_requests)

    def cgroups(self, *names):
        return [self.top.child(name) for name in names]

    def tenant(self, cgroup, *kinds, parent=None):
        """With one new object of each of those kinds."""
        self.tenants.append(tenant := (parent or ancestor(self.device)).fork(cgroup))
        tenant.make_each(*kinds)
        return tenant

    def equip(self, tenant, length=MIB, qps=1, qp_type=RC, depth=DEPTH):
        tenant.make_each("context", "pd", "channel")
        tenant.make("cq", qps * depth)
        tenant.make("mr", length)
        tenant.make("qp", qp_type, depth, count=qps)
        return tenant

    def connect(self, a, b):
        for index in range(a.do("count", "qp")):
            a.do("connect", index, b.do("name", "qp", index))
            if b is not a:
                b.do("connect", index, a.do("name", "qp", index))
        a.aim_at(b)
        return a, b

    def pair(self, near, far, **shape):
        """A requester in one cgroup and its responder in another."""
        return self.connect(*(self.equip(self.tenant(cgroup), **shape) for cgroup in (near, far)))

    def expect_service(self, requester, responder, meanwhile=None, length=150 * KIB):
        """A WRITE, a READ and a SEND move the right bytes, inside the context `meanwhile`."""
        moves = [(WRITE, requester, responder), (READ, responder, requester),
                 (SEND, requester, responder)]
        seed = next(SERIALS)
        for index, (_, source, _) in enumerate(moves):
            source.do("fill", index * length, length, seed)
        responder.do("receive", 2 * length, length)
        with meanwhile or contextlib.nullcontext():
            for index, (opcode, _, _) in enumerate(moves):
                requester.run(opcode, index * length, length)
        responder.do("complete", 1)
        for index, (opcode, _, sink) in enumerate(moves):
            self.assertTrue(sink.do("has", index * length, length, seed), f"opcode {opcode}")

    def expect_progress(self, cgroup, key="requests", by=8):
        goal = cgroup.total(key) + by
        wait_for(lambda: cgroup.total(key), lambda now: now >= goal, f"{key} in {PROCESSES}")

    @contextlib.contextmanager
    def fails(self, *errnos):
        with self.assertRaises(OSError) as caught:
            yield
        self.assertIn(caught.exception.errno, errnos, caught.exception)
