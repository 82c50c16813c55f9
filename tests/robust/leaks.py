# SPDX-License-Identifier: GPL-2.0
"""Runs programs in a cgroup of their own, and requires that they leave nothing behind."""

import os
import re
import subprocess
from pathlib import Path

import case
from hosts import HERE, eventually

PROGRAMS = f"{os.environ['SOFTHCA_BUILD']}/robust"
ROOT = Path("/sys/fs/cgroup")
CGROUP = ROOT / "robust"
PROMPT = 30


def read(path):
    return Path(path).read_text()


def numbers(path):
    return {name: int(value) for name, value in map(str.split, read(path).splitlines())}


def pinned_pages():
    # Each CPU keeps its latest changes to itself until it is asked.
    Path("/proc/sys/vm/stat_refresh").write_text("1")
    counts = numbers("/proc/vmstat")
    return counts["nr_foll_pin_acquired"] - counts["nr_foll_pin_released"]


def holdings():
    """All that the driver can be seen to hold."""
    return {
        "resources": HERE.run("rdma resource show"),
        "accounts": read("/proc/driver/softhca/processes"),
        "tenants": read("/proc/driver/softhca/cgroups"),
        "rdma charges": re.findall(r"=([^0]\d*)", read(CGROUP / "rdma.current")),
        "socket charges": numbers(CGROUP / "memory.stat")["sock"],
        "pinned pages": pinned_pages(),
        "module references": read("/sys/module/softhca/refcnt"),
        "vmalloc areas": read("/proc/vmallocinfo").count("[softhca]"),
        "dma-bufs": read("/sys/kernel/debug/dma_buf/bufinfo").splitlines()[-1],
        "multicast groups": HERE.run(f"ip maddress show dev {HERE.netdev}"),
    }


class Case(case.Case):
    maxDiff = None
    # Lines of the kernel's log that are not the driver's, and that the test is bound to cause.
    expected_in_log = None
    # The headline of such a report, if it comes with a backtrace.
    expected_report = None

    @classmethod
    def setUpClass(cls):
        (ROOT / "cgroup.subtree_control").write_text("+memory +rdma")

    def setUp(self):
        kmsg = os.open("/dev/kmsg", os.O_RDONLY | os.O_NONBLOCK)
        os.lseek(kmsg, 0, os.SEEK_END)
        self.addCleanup(os.close, kmsg)
        self.addCleanup(self.check_log, kmsg)
        CGROUP.mkdir()
        self.addCleanup(CGROUP.rmdir)
        self.addCleanup(self.check_holdings, holdings())

    def check_log(self, kmsg):
        self.assertEqual([line for line in case.complaints(kmsg, self.expected_report)
                          if not (self.expected_in_log and re.search(self.expected_in_log, line))],
                         [], "in the kernel's log")

    def check_holdings(self, before):
        """Threads, and what waits for a grace period, go a moment after their process."""
        try:
            eventually(lambda: holdings() == before, "all to be given back", PROMPT)
        except AssertionError:
            self.assertEqual(holdings(), before)

    def use_wire(self):
        HERE.force_wire(True)
        self.addCleanup(HERE.force_wire, False)

    def run_program(self, name, *arguments, **options):
        return subprocess.run([f"{PROGRAMS}/{name}", *arguments], text=True,
                              env={**os.environ, "CGROUP": str(CGROUP)},
                              preexec_fn=lambda: (CGROUP / "cgroup.procs").write_text("0"),
                              **options)


def device_arguments():
    return [HERE.device, HERE.gid_index(4), HERE.gid_index(6)]
