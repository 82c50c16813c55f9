# SPDX-License-Identifier: GPL-2.0
"""A mock computer for "apply" and "doctor": a root directory, and the programs that they run."""

import os
import resource
from unittest import mock

import machine
from softhca_cli import libibverbs, system

LIBDIR = "/usr/lib/arch"
PROVIDER = f"{LIBDIR}/libibverbs/libsofthca-rdmav34.so"
FILE = "/etc/softhca/devices.conf"
LINK_LOCAL = "fe80:0000:0000:0000:5054:00ff:fe00:0001"

RDMA = """
[ "$7" != vlan5 ] || { echo 'error: Operation not permitted' >&2; exit 1; }
mkdir -p "$root/sys/class/infiniband/$3"
echo "$7" > "$root/sys/class/infiniband/$3/parent"
touch "$root/sys/class/infiniband/$3/force_wire"
"""


class Case(machine.Case):
    """It starts healthy, with hca0 on eth0."""

    def setUp(self):
        super().setUp()
        self.top = self.home / "top"
        self.enterContext(mock.patch.object(system, "ROOT", str(self.top)))
        self.enterContext(mock.patch.dict(os.environ, PATH=f"{self.top}/bin", RDMAV_DRIVERS="",
                                          IBV_DRIVERS=""))
        self.memlock = self.enterContext(mock.patch.object(
            resource, "getrlimit", return_value=(resource.RLIM_INFINITY,) * 2))
        self.library = self.enterContext(mock.patch.object(
            libibverbs, "locate", return_value=f"{LIBDIR}/libibverbs.so.1"))
        self.opened = self.enterContext(mock.patch.object(
            libibverbs, "try_devices", return_value={"hca0": 0}))
        for path, text in {
                "/run/other": "", "/sys/module/softhca/refcnt": "0",
                f"{LIBDIR}/libibverbs.so.1": f"\0IBVERBS_PRIVATE_34\0{LIBDIR}/libibverbs/"
                                             "lib%s-rdmav34.so\0",
                PROVIDER: "\0IBVERBS_PRIVATE_34\0",
                "/etc/libibverbs.d/softhca.driver": "driver softhca\n",
                "/sys/class/infiniband_verbs/uverbs0/ibdev": "hca0\n",
                "/dev/infiniband/uverbs0": "",
                **{f"/sys/class/net/{name}/flags": "0x1003\n"
                   for name in ("lo", "eth0", "eth1", "vlan5")},
                **{f"/sys/class/infiniband/hca0/{name}": text for name, text in {
                    "force_wire": "0", "parent": "eth0\n", "ports/1/state": "4: ACTIVE\n",
                    "ports/1/gids/0": LINK_LOCAL, "ports/1/gids/1": ":".join(["0000"] * 8),
                    "ports/1/gids/10": "0000:0000:0000:0000:0000:ffff:c000:0201"}.items()}}.items():
            self.write(path, text)
        for name, body in (("rdma", RDMA), ("modprobe", ""), ("modinfo", "")):
            self.program(name, body)

    def at(self, path):
        return self.top / path.lstrip("/")

    def write(self, path, text):
        self.at(path).parent.mkdir(parents=True, exist_ok=True)
        self.at(path).write_bytes(text if isinstance(text, bytes) else text.encode())

    def program(self, name, body):
        self.write(f"/bin/{name}",
                   f"#!/bin/sh\nroot='{self.top}'\necho {name} \"$@\" >> \"$root/calls\"\n{body}\n")
        self.at(f"/bin/{name}").chmod(0o755)

    def calls(self):
        return self.at("calls").read_text().splitlines() if self.at("calls").exists() else []
