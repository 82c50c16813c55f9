# SPDX-License-Identifier: GPL-2.0
"""softhca top"""

import json
import os
import termios
from unittest import mock

import machine


class Top(machine.Case):
    def cgroups(self):
        return self.json("top", "hca0")["devices"][0]["cgroups"]

    def test_idle_devices(self):
        self.assertEqual(self.table("top")[1:],
                         ["hca0 0 0 0 max 0 0 0 /", "hca1 0 0 0 max 0 0 0 /"])
        self.assertEqual(self.cgroups(), [])
        self.fails(1, "no softhca device called 'mlx5_0'", "top", "mlx5_0")

    def test_totals_include_descendants(self):
        self.cgroup("/a-b", 4)
        self.cgroup("/a/b", 3, pinned=4096)
        self.cgroup("/a", 2, pinned=12288, pinned_max=1 << 20)
        self.cgroup("/", 1, pinned=12288)
        self.process("/a/b", 3, 30, qps=2, mrs=1, pinned=4096, sent_bytes=1024, errors=1)
        self.process("/a", 2, 20, qps=1, pinned=8192, received_bytes=5, dead=1)
        self.process("/a-b", 4, 0, contexts=1)
        self.process("/", 1, 10, qps=100, device="hca1")
        self.assertEqual(self.table("top", "hca0"), [
            "DEVICE OBJECTS QPS PINNED LIMIT SENT RECEIVED ERRORS CGROUP, PROCESS",
            "hca0 5 3 12K max 1K 5 1 /",
            "hca0 4 3 12K 1M 1K 5 1 /a",
            "hca0 1 1 8K - 0 5 0 20 app (dead)",
            "hca0 3 2 4K max 1K 0 1 /a/b",
            "hca0 3 2 4K - 1K 0 1 30 app",
            "hca0 1 0 0 max 0 0 0 /a-b",
            "hca0 1 0 0 - 0 0 0 ? app"])
        self.assertIn("TICKETS", self.table("top", "--wide")[0])
        devices = self.json("top")["devices"]
        self.assertEqual([(d["device"], d["qps"], d["pinned"]) for d in devices],
                         [("hca0", 3, 12288), ("hca1", 100, 0)])
        self.assertEqual([(c["pinned_max"], [p["pid"] for p in c["processes"]])
                          for c in self.cgroups()],
                         [(None, []), (1 << 20, [20]), (None, [30]), (None, [0])])

    def test_xrc_domains_and_device_memory_are_objects(self):
        self.process("/", 1, 10, xrcds=2, dms=3)
        self.assertEqual([self.cgroups()[0][key] for key in ("xrcds", "dms", "objects")], [2, 3, 5])
        self.assertIn(" XRCDS DMS ", self.table("top", "--wide")[0])

    def test_a_name_that_is_used_again(self):
        for path, id, removed in (("/a", 2, 1), ("/a/b", 3, 1), ("/a", 4, 0), ("/a/b", 5, 0)):
            self.cgroup(path, id, removed=removed)
        self.process("/a/b", 3, 30, qps=1)
        self.process("/a/b", 5, 50, qps=10)
        self.assertEqual({c["id"]: c["qps"] for c in self.cgroups()}, {2: 1, 3: 1, 4: 10, 5: 10})
        self.assertIn("hca0 1 1 0 max 0 0 0 /a (removed)", self.table("top"))

    def test_only_a_cgroup_that_is_there_has_a_directory(self):
        directory = self.mkdir("a")
        self.cgroup("/a", directory.stat().st_ino - 1, removed=1)
        self.cgroup("/a", directory.stat().st_ino)
        self.assertEqual([c["directory"] for c in self.cgroups()], [None, str(directory)])
        self.mount(kind="tmpfs")
        self.assertEqual([c["directory"] for c in self.cgroups()], [None, None])

    def test_names_are_not_trusted(self):
        name = "\033[2J\n\x7f\x9b\u202e\\ =\u00e9"
        self.cgroup(f"/{name}\udcff", 2, pinned_max=0)
        self.process(f"/{name}\udcff", 2, 20, comm=f"{name}\udcff")
        self.process(f"/{name}\udcff", 2, 21, comm="")
        for words in (["top"], ["limit"], ["top", "--json"], ["limit", "--json"]):
            self.assertTrue(self.succeeds(*words).replace("\n", "").isprintable())
        self.assertIn(r"20 \033[2J\012\177\302\233\342\200\256\134 =" "\u00e9\\377\n",
                      self.succeeds("top"))
        self.assertEqual([p["comm"] for p in self.cgroups()[0]["processes"]], [f"{name}\ufffd", ""])

    def test_rates_as_processes_come_and_go(self):
        self.cgroup("/", 1)
        for pid, sent in ((10, 1000), (11, 10**9), (0, 50), (0, 7000)):
            self.process("/", 1, pid, sent_bytes=sent)
        clock = mock.Mock()
        clock.monotonic.return_value = 0

        def sleep(seconds):
            clock.monotonic.return_value += seconds
            (self.proc / "processes").write_text("")
            self.process("/", 1, 10, sent_bytes=3000, errors=1)
            self.process("/", 1, 12, sent_bytes=200)
            self.process("/", 1, 0, sent_bytes=7020)

        clock.sleep = sleep
        with mock.patch("softhca_cli.top.time", clock), mock.patch("softhca_cli.usage.time", clock):
            lines = self.succeeds("top", "--json", "--interval=2", "--count=2").splitlines()
        self.assertEqual([(root["sent_bytes_per_second"], root["errors_per_second"])
                          for root in (json.loads(line)["devices"][0]["cgroups"][0]
                                       for line in lines)], [(1110, 1), (0, 0)])

    def test_only_a_terminal_is_redrawn(self):
        for pid in range(1, 20):
            self.process("/", 1, pid)
        again = ("top", "hca0", "--interval", "0.01", "--count", "1")
        self.assertRegex(self.succeeds(*again), r"\ADEVICE .* SENT/s [^\033]*\Z")
        ours, theirs = os.openpty()
        self.addCleanup(os.close, ours)
        termios.tcsetwinsize(theirs, (10, 80))
        self.succeeds("top", "hca0", stdout=theirs)
        self.succeeds(*again, stdout=theirs)
        os.close(theirs)
        shown = b""
        while not shown.endswith(b"(13 more lines)\r\n"):
            shown += os.read(ours, 4096)
        self.assertEqual([part.count(b"\n") for part in shown.split(b"\033[H\033[J")], [21, 9])

    def test_bad_options(self):
        for value in ("0", "-1", "nan", "inf", "soon"):
            self.fails(2, "--interval takes", "top", "--interval", value)
        self.fails(2, "--count takes", "top", "--interval=1", "--count=0")
        self.fails(2, "needs --interval", "top", "--count=1")
        self.fails(2, "too many", "top", "hca0", "hca1")
