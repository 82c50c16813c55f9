# SPDX-License-Identifier: GPL-2.0
"""Open MPI as it comes, over UCX and over libfabric, with programs/mpi.c checking every byte."""

import re
import unittest

from app import MIB, PROGRAMS, TWO_GUESTS, App
from case import for_each

# Debian's configuration turns both off, which leaves Open MPI no way to use any adapter.
UCX = "--mca pml ucx --mca osc ucx"
LIBFABRIC = "--mca pml cm --mca mtl ofi"
WITHOUT_DEBIANS_FILE = "OMPI_MCA_mca_base_param_files=/dev/null"
AS_ROOT = "OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1"
# From the TCP transport, which Open MPI sets up beside the others. A rank writes the place, the
# text and the newline one by one, so another rank's output can come between them.
TCP_REMARK = re.compile(r"\[\S+:mca_btl_tcp_proc_create_interface_graph\] |"
                        "Unable to find reachable pairing between local and remote interfaces")
ALL_PARTS = "messages windows atomics"


@unittest.skipIf(TWO_GUESTS, "the guests have no ssh")
class OpenMpi(App):
    def mpirun(self, parts, options="", environment=""):
        output = self.client.run(f"{AS_ROOT} {environment} mpirun -n 2 {options} "
                                 f"{PROGRAMS}/mpi {parts}")
        self.assertCountEqual(filter(None, TCP_REMARK.sub("", output).splitlines()),
                              [f"rank {rank} verified {part}"
                               for rank in (0, 1) for part in parts.split()])

    def test_debians_defaults(self):
        before = self.client.counters()
        self.mpirun(ALL_PARTS)
        after = self.client.counters()
        for name in ("sent_pkts", "local_requests"):
            self.assertEqual(after[name], before[name], name)

    # Windows go over libfabric's ofi_rxd, whose atomics crash, with no RDMA device too.
    @for_each(defaults=("", "messages windows"), without_btl_ofi=("--mca btl ^ofi", ALL_PARTS))
    def test_upstreams(self, options, parts):
        with self.carrying(600, 4 * MIB):
            self.mpirun(parts, options, WITHOUT_DEBIANS_FILE)

    @for_each(ucx=(UCX, "messages windows"),
              # Open MPI fences its atomics, and UCX has its strong fence only for mlx5.
              ucx_rc_verbs=(f"{UCX} -x UCX_TLS=rc_v,self -x UCX_FENCE_MODE=weak", ALL_PARTS),
              ucx_ud_verbs=(f"{UCX} -x UCX_TLS=ud_v,self", ALL_PARTS),
              libfabric=(LIBFABRIC, "messages"))
    def test_over(self, options, parts):
        # As on two machines, UCX finds no memory to share, and chooses between RDMA and TCP.
        with self.carrying(600, 4 * MIB):
            self.mpirun(parts, f"{options} unshare --ipc")
