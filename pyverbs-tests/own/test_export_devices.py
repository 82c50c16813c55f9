# SPDX-License-Identifier: GPL-2.0
"""Exports between two devices. This runs alone, since others list the devices."""

import errno

import softhca
from softhca import RevokeReason

from harness import device

from .host import eventually
from .sharing import SharingRig, imported, listed_mrs
from .test_removal import shell

NETDEV = "second0"
NAME = "second"


class TwoDevices(SharingRig):
    def setUp(self):
        super().setUp()
        shell(f"ip link add {NETDEV} up type dummy")
        self.addCleanup(shell, f"ip link del {NETDEV}")
        shell(f"ip address add 198.51.100.1/24 dev {NETDEV}")
        shell(f"rdma link add {NAME} type softhca netdev {NETDEV}")
        self.assertTrue(eventually(lambda: any(gid.address.ipv4_mapped
                                               for gid in device.Device(NAME).gids)))
        self.second = self.host(device.Device(NAME))

    def test_importers_device(self):
        region = self.owner.region(9000)
        fd = self.export(region)
        revoked = imported(self.second, fd)
        self.expect_open(revoked, region, self.second)
        softhca.revoke_export(region.mr, fd)
        self.expect_fenced(revoked, self.second)

        fd = self.export(region)
        alias = imported(self.second, fd)
        shell(f"rdma link del {NAME}")
        with self.fails(errno.EIO):
            self.watch(alias)
        self.expect_open(imported(self.far, fd), region)

    def test_owners_device(self):
        region = self.second.region(54291)
        mortal = imported(self.far, self.export(region), length=9000)
        lasting = imported(self.far, self.export(region, outlive_owner=True), length=9000)
        self.expect_open(mortal, region.at(0, 9000))

        shell(f"rdma link del {NAME}")
        self.expect_told(self.watch(mortal), RevokeReason.DEREGISTERED)
        self.expect_fenced(mortal)
        self.expect_open(lasting, region.at(0, 9000))
        self.assertEqual([(mr["ifname"], mr["state"]) for mr in listed_mrs()
                          if mr["mrlen"] == region.length], [(device.find().name, "orphaned")])
        with self.fails(errno.EIO):
            self.export(region)
        with self.fails(errno.EIO):
            softhca.revoke_all_exports(region.mr)
