# SPDX-License-Identifier: GPL-2.0
"""The kernel's RDS, with its own use-once keys: zero-based fast registration and invalidation."""

import case


class Rds:
    def test_use_once_transfers(self):
        # It stays loaded: unloading it after any traffic, on rxe too, makes it warn of a leak.
        self.client.run("modprobe rds_rdma")
        with self.carried_by_link(60):
            output = self.client.run(f"{case.PROGRAMS}/rds {self.client.addresses[4]} 4000")
        self.assertEqual(output, "verified 20 transfers\n")


class LocalLink(Rds, case.Case):
    link = "local"


class ForcedWire(Rds, case.OnForcedWire):
    pass
