# SPDX-License-Identifier: GPL-2.0
"""softhca limit"""

import contextlib
import errno
import os
from unittest import mock

import machine


class Limit(machine.Case):
    def setUp(self):
        super().setUp()
        self.tenant = self.mkdir("tenant")
        self.inode = self.tenant.stat().st_ino

    def written(self, directory, size):
        (self.proc / "cgroups").write_text("")
        self.assertEqual(self.succeeds("limit", "hca0", directory, f"pinned={size}"), "")
        return (self.proc / "cgroups").read_text()

    def test_sizes(self):
        for text, size in {"64M": 64 << 20, "64m": 64 << 20, "64MiB": 64 << 20, "64 MB": 64 << 20,
                           "1.5G": 3 << 29, ".1k": 102, "4096": 4096, "010": 10, "0": 0,
                           "7E": 7 << 60, str(2**63 - 1): 2**63 - 1, "max": "max"}.items():
            self.assertEqual(self.written(self.tenant, text), f"hca0 {self.inode} pinned={size}\n")

    def test_bad_sizes_write_nothing(self):
        for cause, texts in {
                "not a size": ["", "M", ".", "64X", "1.2.3G", "0x10", "1e6", "1_0", "\u0663",
                               "1\nx", "1k\u0131b"],
                "negative": ["-1", "-64M"], "whole number": ["1.5"],
                "too large": ["8E", str(2**63), str(2**64), "9" * 5000]}.items():
            for text in texts:
                self.fails(2, cause, "limit", "hca0", self.tenant, f"pinned={text}")
        self.assertEqual((self.proc / "cgroups").read_text(), "")

    def test_bad_arguments(self):
        self.fails(2, "not a limit", "limit", "hca0", self.tenant, "64M")
        self.fails(2, "not a limit", "limit", "hca0", self.tenant, "qps=1")
        self.fails(2, "after a device and a cgroup", "limit", "hca0", "pinned=1M")
        self.fails(2, "too many", "limit", "hca0", self.tenant, "pinned=1M", "pinned=2M")

    def test_any_path_to_the_directory(self):
        (self.home / "link").symlink_to(self.tenant)
        with contextlib.chdir(self.tenant):
            for path in (".", "../tenant/", f"{self.tenant}//", self.home / "link"):
                self.assertEqual(self.written(path, 1), f"hca0 {self.inode} pinned=1\n")
                (self.proc / "cgroups").write_text("")
                self.assertEqual(self.json("limit", "hca0", path)["cgroup"], "/tenant")

    def test_what_is_no_cgroup(self):
        self.fails(1, "No such file", "limit", "hca0", self.root / "gone", "pinned=1")
        self.fails(1, "not a directory", "limit", "hca0", self.root / "cgroup.procs", "pinned=1")
        self.fails(1, "not in a cgroup2", "limit", "hca0", "/proc", "pinned=1")
        self.mount(kind="cgroup")
        self.fails(1, "not in a cgroup2", "limit", "hca0", self.tenant, "pinned=1")

    def test_refusals_of_the_driver(self):
        for call, number, cause in (("open", errno.EACCES, "administrator"),
                                    ("write", errno.EPERM, "administrator"),
                                    ("write", errno.ENODEV, "no softhca device called 'hca0'"),
                                    ("write", errno.ENOENT, "has been removed"),
                                    ("write", errno.EINVAL, "Invalid argument")):
            with mock.patch.object(machine.driver, "os", wraps=os, O_WRONLY=os.O_WRONLY) as fake:
                getattr(fake, call).side_effect = OSError(number, os.strerror(number))
                self.fails(1, cause, "limit", "hca0", self.tenant, "pinned=1")

    def test_no_such_device(self):
        self.fails(1, "no softhca device", "limit", "mlx5_0")
        self.fails(1, "no softhca device", "limit", "hca9", self.tenant)
        self.fails(1, "no softhca device", "limit", "hca0 1", self.tenant, "pinned=1")

    def test_show(self):
        self.cgroup("/tenant", self.inode, pinned=1536, pinned_max=64 << 20)
        self.assertEqual(self.table("limit", "hca0", self.tenant),
                         ["DEVICE PINNED LIMIT CGROUP", "hca0 1.5K 64M /tenant"])
        self.assertEqual(self.json("limit", "hca0", self.tenant),
                         {"device": "hca0", "cgroup": "/tenant", "directory": str(self.tenant),
                          "id": self.inode, "removed": False, "pinned": 1536,
                          "pinned_max": 64 << 20})
        self.assertEqual(self.table("limit", "hca1", self.tenant)[1], "hca1 0 max /tenant")
        self.assertEqual(self.table("limit", "hca1", self.root)[1], "hca1 0 max /")

    def test_list(self):
        self.assertEqual(self.json("limit"), {"limits": []})
        self.cgroup("/", 1, pinned=4096)
        self.cgroup("/b", 3, pinned_max=0, device="hca1")
        self.cgroup("/a", 2, pinned=4096, pinned_max=8192)
        self.assertEqual(self.table("limit")[1:], ["hca0 4K 8K /a", "hca1 0 0 /b"])
        self.assertEqual([row["pinned_max"] for row in self.json("limit", "hca1")["limits"]], [0])

    def test_a_mount_of_part_of_the_hierarchy(self):
        self.mount(root="/pod")
        shown = self.json("limit", "hca0", self.tenant)
        self.assertEqual((shown["cgroup"], shown["directory"]), ("/pod/tenant", str(self.tenant)))

    def test_a_hidden_cgroup_is_not_shown_as_empty(self):
        self.mount(root="/..")
        self.fails(1, "outside this cgroup namespace", "limit", "hca0", self.tenant)
