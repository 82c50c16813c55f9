# SPDX-License-Identifier: GPL-2.0
"""softhca doctor. tests/packages makes most of these faults for real."""

import errno
import json
import shutil

import computer
from computer import FILE, PROVIDER
from softhca_cli import doctor


class Doctor(computer.Case):
    def finds(self, *wanted, arguments=()):
        """Exactly these, each a pattern for its line, and each with a remedy."""
        status, out, _ = self.softhca("doctor", *arguments)
        lines = out.splitlines()
        found = [n for n, line in enumerate(lines) if line.startswith(("problem", "warning"))]
        self.assertEqual(len(found), len(wanted), out)
        for n, pattern in zip(found, wanted):
            self.assertRegex(lines[n], pattern)
            self.assertRegex(lines[n + 1], r"^ +fix: \S")
        self.assertEqual(status, any(pattern.startswith("problem") for pattern in wanted), out)

    def remove_devices(self):
        shutil.rmtree(self.at("/sys/class/infiniband"))

    def test_a_healthy_machine(self):
        self.finds()
        self.finds(arguments=["hca0"])
        self.finds("problem.*no softhca device called 'hca9'", arguments=["hca9"])
        self.fails(2, "too many", "doctor", "hca0", "hca1")

    def test_json(self):
        self.assertEqual({(each["grade"], each["fix"]) for each in self.json("doctor")["findings"]},
                         {("ok", None)})
        status, out, _ = self.softhca("doctor", "hca9", "--json")
        self.assertEqual(status, 1)
        self.assertIn({"grade": "problem", "what": "there is no softhca device called 'hca9'",
                       "fix": "'rdma link' lists all devices"}, json.loads(out)["findings"])

    def test_providers(self):
        self.opened.return_value = {}
        self.finds("problem.*no provider claims it")
        self.write("/etc/libibverbs.d/softhca.driver", "# driver softhca\n")
        self.finds("problem.*not told of it")
        self.write(PROVIDER, "\0IBVERBS_PRIVATE_25\0")
        self.finds("problem.*for another rdma-core")
        self.at(PROVIDER).rename(self.at(PROVIDER.replace("34", "25")))
        self.finds("problem.*for another rdma-core.*rdmav25.so.*wants libsofthca-rdmav34.so")
        self.at(PROVIDER.replace("34", "25")).unlink()
        self.finds("problem.*there is no provider")
        self.remove_devices()
        self.finds("problem.*no softhca device", "problem.*there is no provider")
        self.library.return_value = None
        self.finds("problem.*no softhca device", "problem.*nor libibverbs")

    def test_a_container_without_the_node(self):
        self.opened.return_value = {"hca0": errno.EPERM}
        self.finds("problem.*Operation not permitted")
        self.at("/dev/infiniband/uverbs0").unlink()
        self.finds("problem.*/dev/infiniband/uverbs0.*is missing")

    def test_a_device_that_ib_uverbs_did_not_take(self):
        self.opened.return_value = {}
        shutil.rmtree(self.at("/sys/class/infiniband_verbs"))
        self.finds("problem.*hca0 has no verbs node")
        self.assertIn("fix: rdma link delete hca0", self.softhca("doctor")[1])

    def test_the_kernels_rxe_but_not_the_drop_in(self):
        self.write("/sys/module/rdma_rxe/refcnt", "0")
        self.finds("warning.*the kernel's rxe is loaded")
        self.remove_devices()
        self.finds("problem.*the kernel's rxe is loaded", "problem.*no softhca device")
        self.write("/sys/module/softhca/holders/rdma_rxe", "")
        self.finds("problem.*no softhca device")

    def test_the_port_is_taken(self):
        self.write("/proc/net/udp", "sl local_address\n 9: 00000000:12B7 00000000:0000 07\n")
        self.finds()
        self.remove_devices()
        self.finds("problem.*UDP port 4791", "problem.*no softhca device")

    def test_the_interface(self):
        self.at("/sys/class/infiniband/hca0/ports/1/gids/10").unlink()
        self.finds("problem.*hca0 has no address")
        self.write("/sys/class/infiniband/hca0/ports/1/state", "1: DOWN\n")
        self.finds("problem.*no carrier", "problem.*no address")
        for name in ("eth0", "lo"):
            self.write(f"/sys/class/net/{name}/flags", "0x1002\n")
        self.finds("problem.*eth0, which is down", "problem.*no address", "warning.*lo is down")

    def test_memlock(self):
        for limit, wanted in ((64 << 20, []), (8 << 20, ["warning.*memlock limit is low, 8M"]),
                              (65536, ["problem.*memlock limit is low, 64K"])):
            self.memlock.return_value = (limit, limit)
            self.finds(*wanted)
        self.write("/proc/self/status", "CapEff:\t000001ffffffffff\n")
        self.finds("warning.*root is exempt")
        self.write("/proc/self/uid_map", "0 1000 1\n")
        self.finds("problem.*memlock")

    def test_the_module(self):
        shutil.rmtree(self.at("/sys/module"))
        self.write(doctor.SECURE_BOOT, b"\6\0\0\0\0")
        self.write("/sys/kernel/security/lockdown", "[none] integrity confidentiality\n")
        self.finds()
        self.write("/sys/module/module/parameters/sig_enforce", "Y\n")
        self.finds("problem.*enforces module signatures.*unsigned")
        self.write(doctor.SECURE_BOOT, b"\6\0\0\0\1")
        self.finds("problem.*Secure Boot is on, and the softhca module is unsigned")
        self.program("modinfo", "echo DKMS module signing key")
        self.finds("warning.*only if its key, 'DKMS module signing key', is trusted")
        self.program("modinfo", "echo not found; exit 1")
        self.finds("problem.*not installed for Linux")

    def test_declarations(self):
        self.write(FILE, "hca0 eth0\nbad\nhca1 eth1\nhca2 late0\n")
        self.finds("problem.*devices.conf:2: ", "problem.*hca1 is declared, but doesn't exist",
                   "warning.*hca2 waits")
