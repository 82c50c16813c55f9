# SPDX-License-Identifier: GPL-2.0
"""Every verb and method, with spoilt arguments."""

import os
import re
import subprocess
from pathlib import Path

import leaks
from hosts import HERE

ABI = Path(os.environ["SOFTHCA_SRC"], "include/uapi/rdma/softhca-abi.h")
# On each link. So many reach every verb, however slow the machine.
ROUNDS = os.environ.get("ROUNDS", "8")
SECONDS = float(os.environ.get("SECONDS_TO_RUN", 0)) / 2
ONLOOKER = """while sleep 1; do
    for kind in qp cq srq mr; do rdma -dd resource show $kind; done
    rdma statistic show mr
    cd /proc/driver/softhca && cat processes cgroups explain
done > /dev/null 2>&1"""


class Arguments(leaks.Case):
    expected_in_log = r"_ib_modify_qp [rs]q_psn overflow"

    def spoil_calls(self):
        options = ["-n", ROUNDS, "-t", str(SECONDS)]
        if "SEED" in os.environ:
            options += ["-s", os.environ["SEED"]]
        if "TRACE" in os.environ:
            options.append("-v")
        with HERE.start(ONLOOKER):
            # Its output is not held back: the seed is wanted most when the guest doesn't survive.
            status = self.run_program("arguments", *options, *leaks.device_arguments()).returncode
        self.assertEqual(status, 0)
        with self.carried_by_link(40):
            self.exchange(4)

    def test_local(self):
        self.link = "local"
        self.spoil_calls()

    def test_wire(self):
        self.use_wire()
        self.spoil_calls()

    def test_every_method_of_the_abi_is_known(self):
        methods = set(re.findall(r"^\t(SOFTHCA_METHOD_\w+)", ABI.read_text(), re.MULTILINE))
        known = self.run_program("arguments", "-l", stdout=subprocess.PIPE).stdout.split()
        self.assertEqual(methods, {name for name in known if name.startswith("SOFTHCA_")})
