# SPDX-License-Identifier: GPL-2.0
"""Tenants of a second device, which is removed. This runs alone, since others list the devices."""

import errno
import subprocess

from harness import device

from .accounts import MIB, PAGE, PATIENCE, read, wait_for, wait_until_equal
from .rig import Rig
from .tenant import WRITE, ancestor

NETDEV = "second0"


def shell(command):
    subprocess.run(command, shell=True, check=True, timeout=PATIENCE)


class SecondDevice(Rig):
    def setUp(self):
        super().setUp()
        self.name, kind = ("rxe1", "rxe") if self.device.has_stock_provider else ("hca1", "softhca")
        shell(f"ip link add {NETDEV} up type dummy")
        self.addCleanup(shell, f"ip link del {NETDEV}")
        shell(f"ip address add 198.51.100.1/24 dev {NETDEV} && "
              f"rdma link add {self.name} type {kind} netdev {NETDEV}")
        wait_for(lambda: any(gid.address.ipv4_mapped for gid in device.Device(self.name).gids))
        self.ancestor = ancestor.__wrapped__(device.Device(self.name))
        self.addCleanup(self.ancestor.kill)
        self.cgroup = self.top.child("tenant")

    def remove_device(self):
        shell(f"rdma link del {self.name}")

    def test_each_device_has_its_own_limit(self):
        here = self.tenant(self.cgroup, "context", "pd")
        there = self.tenant(self.cgroup, "context", "pd", parent=self.ancestor)
        self.cgroup.limit(3 * PAGE)
        self.cgroup.limit(2 * PAGE, self.name)
        here.make("mr", 3 * PAGE)
        there.make("mr", 2 * PAGE)
        for tenant in (here, there):
            with self.fails(errno.ENOMEM):
                tenant.make("mr")
        self.assertEqual((self.cgroup.pinned(), self.cgroup.pinned(self.name)),
                         (3 * PAGE, 2 * PAGE))

        self.remove_device()
        self.assertIsNone(self.cgroup.row(self.name))
        self.assertEqual((there.locked_bytes(), self.cgroup.pinned()), (0, 3 * PAGE))
        with self.fails(errno.ENODEV):
            self.cgroup.limit(PAGE, self.name)

    def test_export_outlives_its_device(self):
        importers = self.top.child("importers")
        owner = self.tenant(self.cgroup, "context", "pd", "mr", "export", parent=self.ancestor)
        importer = self.tenant(importers, "context", "pd")
        importer.take("export", owner)
        importer.make("import")
        self.assertEqual((self.cgroup.rdma(self.name), self.cgroup.rdma()), ((1, 3), (0, 0)))

        self.remove_device()
        owner.kill()
        self.cgroup.remove()
        importer.make("import")
        self.assertEqual((importers.rdma(), self.top.rdma()), ((1, 3), (1, 3)))
        self.assertEqual(importers.pinned(), 0)

    def test_dead_process_does_not_pin_the_module(self):
        before = read("/sys/module/softhca/refcnt")
        running, stopped = (self.equip(self.tenant(self.cgroup, parent=self.ancestor))
                            for _ in range(2))
        running.kill()
        stopped.stop()
        self.remove_device()
        stopped.kill()
        self.assertEqual(read("/sys/module/softhca/refcnt"), before)

    def test_device_of_a_stopped_and_of_a_frozen_process(self):
        cold = self.top.child("cold")
        stopped, frozen = (self.equip(self.tenant(cgroup, parent=self.ancestor))
                           for cgroup in (self.cgroup, cold))
        for tenant in (stopped, frozen):
            self.connect(tenant, tenant)
            self.assertEqual(len(tenant.workers()), 1)
            tenant.do("post", WRITE, 0, MIB, 256)
        cold.freeze()
        with stopped.stopped():
            self.remove_device()
            self.assertEqual((stopped.locked_bytes(), frozen.locked_bytes()), (0, 0))
        cold.freeze(False)
        for tenant in (stopped, frozen):
            wait_until_equal(tenant.workers, [])
            tenant.do("nothing")
