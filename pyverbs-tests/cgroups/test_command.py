# SPDX-License-Identifier: GPL-2.0
"""The softhca command, on the real driver."""

import errno
import json
import subprocess

from .accounts import MIB, PAGE
from .rig import Rig


def softhca(*words):
    return subprocess.run(["softhca", *words], stdout=subprocess.PIPE, check=True).stdout


class Command(Rig):
    def test_limit(self):
        cgroup = self.top.child("a tenant")
        tenant = self.tenant(cgroup, "context", "pd")
        softhca("limit", self.device.name, cgroup.path, "pinned=1M")
        tenant.make("mr", MIB)
        with self.fails(errno.ENOMEM):
            tenant.make("mr")
        softhca("limit", self.device.name, cgroup.path, "pinned=max")
        tenant.make("mr")

    def test_top(self):
        near, far = self.cgroups("near", "far away")
        requester, responder = self.pair(near, far)
        self.expect_service(requester, responder, length=PAGE)
        self.top.limit(3 * MIB)

        (device,) = json.loads(softhca("top", self.device.name, "--json"))["devices"]
        shown = {cgroup["directory"]: cgroup for cgroup in device["cgroups"]}
        keys = ("qps", "mrs", "pinned", "sent_bytes", "received_bytes", "requests", "errors")
        for cgroup, pids, limit, figures in (
                (near, [requester.pid], None, [1, 1, MIB, 2 * PAGE, PAGE, 3, 0]),
                (far, [responder.pid], None, [1, 1, MIB, PAGE, 2 * PAGE, 0, 0]),
                (self.top, [], 3 * MIB, [2, 2, 2 * MIB, 3 * PAGE, 3 * PAGE, 3, 0])):
            entry = shown[cgroup.path]
            self.assertEqual([entry[key] for key in keys], figures)
            self.assertEqual([process["pid"] for process in entry["processes"]], pids)
            self.assertEqual(entry["pinned_max"], limit)
        self.top.limit("max")
