# SPDX-License-Identifier: GPL-2.0
"""Each allocation of each creating verb fails in turn, as does each copy to or from the program."""

import re
import subprocess
import unittest
from pathlib import Path

import case
import leaks
from hosts import HERE

DEBUGFS = Path("/sys/kernel/debug")
INJECTORS = ("failslab", "fail_page_alloc", "fail_usercopy")
SKIPPED = 77
# By default, an allocation that can sleep never fails, nor does one of a single page.
EVERY_ALLOCATION = {
    "failslab/ignore-gfp-wait": "N",
    "fail_page_alloc/ignore-gfp-wait": "N",
    "fail_page_alloc/ignore-gfp-highmem": "N",
    "fail_page_alloc/min-order": "0",
    **{f"{injector}/verbose": "0" for injector in INJECTORS},
}
# These have a test of their own below.
SPECIAL = {"link", "xrc_target", "capture", "counter_set"}
CASES = subprocess.run([f"{leaks.PROGRAMS}/allocations"], stdout=subprocess.PIPE, text=True,
                       check=True).stdout.split()


@unittest.skipUnless((DEBUGFS / "failslab").exists(), "needs --kernel debug")
class Allocations(leaks.Case):
    # vmalloc's, when it can't make a thread's stack.
    expected_report = r": vmalloc error: size \d+, "

    def configure(self, settings):
        for name, value in settings.items():
            path = DEBUGFS / name
            self.addCleanup(path.write_text, path.read_text())
            path.write_text(str(value))

    def only_near_the_driver(self, frames):
        """Fail only what has a function of softhca among that many callers."""
        module = re.search(r"^softhca .* (0x\w+)", leaks.read("/proc/modules"), re.MULTILINE)
        functions = re.findall(r"^(\w+) [tT] \S+\t\[softhca\]", leaks.read("/proc/kallsyms"),
                               re.MULTILINE)
        for injector in INJECTORS:
            self.configure({f"{injector}/require-start": module[1],
                            f"{injector}/require-end": hex(int(max(functions), 16) + 4096),
                            f"{injector}/stacktrace-depth": frames})

    def fail_each(self, name, device=None):
        self.configure(EVERY_ALLOCATION)
        result = self.run_program("allocations", *(device or leaks.device_arguments()), name,
                                  stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        if result.returncode == SKIPPED:
            self.skipTest("the drop-in lacks it")
        self.assertEqual(result.returncode, 0, result.stdout)
        print(f"      {name}: {result.stdout}", end="")
        self.assertRegex(result.stdout, r"[1-9]\d* refusals")

    @case.for_each(**{name: (name,) for name in CASES if name not in SPECIAL})
    def test(self, name):
        self.fail_each(name)

    def test_write_on_the_wire(self):
        self.use_wire()
        self.fail_each("write_to_absent_pages")

    def test_xrc_target(self):
        """If ib_core's own last two allocations fail, it keeps the domain busy for ever."""
        self.only_near_the_driver(32)
        self.fail_each("xrc_target")

    def test_counter_set(self):
        """Netlink tells of nothing if its answer is what can't be made."""
        self.only_near_the_driver(32)
        self.fail_each("counter_set")

    def test_capture(self):
        """The pages of its buffer are thousands of like allocations, which are left out."""
        self.use_wire()
        self.only_near_the_driver(8)
        self.fail_each("capture")

    def test_link(self):
        """ib_core makes thousands of files in sysfs for a device, which are left out."""
        # What ib_core and its clients say when it is they that find no memory.
        self.expected_in_log = r"^infiniband (hca|rxe)1: Couldn't "
        HERE.run("ip link add spare0 mtu 9000 up type dummy")
        self.addCleanup(HERE.run, "ip link delete spare0")
        self.only_near_the_driver(8)
        self.fail_each("link", [HERE.device, "0", "0"])
