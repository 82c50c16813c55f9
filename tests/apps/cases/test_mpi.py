# SPDX-License-Identifier: GPL-2.0
"""Open MPI over UCX and over libfabric, with programs/mpi.c checking every byte."""

import unittest

from app import MIB, PROGRAMS, TWO_GUESTS, App
from case import for_each

# Debian's configuration turns both off, which leaves Open MPI no way to use any adapter.
UCX = "--mca pml ucx --mca osc ucx"
LIBFABRIC = "--mca pml cm --mca mtl ofi"


@unittest.skipIf(TWO_GUESTS, "the guests have no ssh")
class OpenMpi(App):
    @for_each(ucx=(UCX, "messages windows"),
              # Open MPI fences its atomics, and UCX has its strong fence only for mlx5.
              ucx_rc_verbs=(f"{UCX} -x UCX_TLS=rc_v,self -x UCX_FENCE_MODE=weak",
                            "messages windows atomics"),
              ucx_ud_verbs=(f"{UCX} -x UCX_TLS=ud_v,self", "messages windows atomics"),
              libfabric=(LIBFABRIC, "messages"))
    def test_over(self, options, parts):
        # As on two machines, UCX finds no memory to share, and chooses between RDMA and TCP.
        with self.carrying(600, 4 * MIB):
            output = self.client.run(f"mpirun --allow-run-as-root -n 2 {options} "
                                     f"unshare --ipc {PROGRAMS}/mpi {parts}")
        self.assertCountEqual(output.splitlines(), [f"rank {rank} verified {part}"
                                                    for rank in (0, 1) for part in parts.split()])
