# SPDX-License-Identifier: GPL-2.0
"""XRC, regions of other kinds, domains and CQs. It runs alone, since it adds a device."""

from harness import c_cases

from .test_removal import add_device


class Cases(c_cases.load("Cases", ["xrc.c", "regions.c", "domains.c", "-lsofthca"],
                         optimize="-O0")):
    def setUp(self):
        if "removal" in self.id():
            self.device = add_device(self)
