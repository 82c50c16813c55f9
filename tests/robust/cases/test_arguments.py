# SPDX-License-Identifier: GPL-2.0
"""Every verb and method, with spoilt arguments."""

import os
import re
import subprocess
import unittest
from pathlib import Path

import leaks
from hosts import HERE, NATIVE

ABI = Path(os.environ["SOFTHCA_SRC"], "include/uapi/rdma/softhca-abi.h")
SECONDS_PER_LINK = float(os.environ.get("SECONDS_TO_RUN", 12)) / 2
ONLOOKER = """while sleep 1; do
    for kind in qp cq srq mr; do rdma -dd resource show $kind; done
    rdma statistic show mr
    cd /proc/driver/softhca && cat processes cgroups explain
done > /dev/null 2>&1"""


class Arguments(leaks.Case):
    expected_in_log = r"_ib_modify_qp [rs]q_psn overflow"

    def spoil_calls(self):
        options = ["-t", str(SECONDS_PER_LINK)]
        if "SEED" in os.environ:
            options += ["-s", os.environ["SEED"]]
        if "ROUND" in os.environ:
            options += ["-s", os.environ["ROUND"], "-1", "-v"]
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


class Directed(leaks.Case):
    def run_case(self, name):
        result = self.run_program("arguments", "-s", "0", "-d", name, *leaks.device_arguments(),
                                  stdout=subprocess.PIPE)
        self.assertEqual(result.returncode, 0, result.stdout)

    @unittest.skipUnless(NATIVE, "the drop-in lacks the method")
    def test_reserved_fields_of_a_refusal(self):
        self.run_case("reserved_fields_of_a_refusal")

    @unittest.skipUnless(NATIVE, "the drop-in takes no ring in the program's memory")
    def test_ring_that_never_empties(self):
        self.run_case("ring_that_never_empties")

    def test_prefetch_across_holes(self):
        self.run_case("prefetch_across_holes")
