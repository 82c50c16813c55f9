# SPDX-License-Identifier: GPL-2.0
"""The kernel's RDS, with its own use-once keys: zero-based fast registration and invalidation."""

from pathlib import Path

import case

PROVE_LOCKING = Path("/proc/sys/kernel/prove_locking")


def setUpModule():
    """RDS has a cycle of its own: see Documentation/robustness.md. The other checks stay on."""
    if PROVE_LOCKING.exists():
        PROVE_LOCKING.write_text("0")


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
