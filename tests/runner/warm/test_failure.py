# SPDX-License-Identifier: GPL-2.0
"""A run that goes wrong fails, says why, and leaves no QEMU."""

import signal

import vm
from softhca_vm.kernel_log import find_trouble


class Failures(vm.Case):
    def test_timeout(self):
        out, err = self.run_vm("--timeout", "3", "--", "sh", "-c", "echo up; sleep 1000",
                               status=124)
        self.assertEqual(out, b"up\n")
        self.assertIn(b"timed out after 3 s", err)
        self.assertIn(b"Show Blocked State", err)

    def test_warning_at_the_last_moment(self):
        # At a level that the console doesn't show, and from a command that succeeds.
        _, err = self.run_vm("--", "sh", "-c", "echo '<7>BUG: made up' > /dev/kmsg", status=125)
        self.assertIn(b"BUG: made up", err)

    def test_panic(self):
        _, err = self.run_vm("--", "sh", "-c", "echo c > /proc/sysrq-trigger", status=125)
        self.assertIn(b"Kernel panic", err)

    def test_sigkill_takes_qemu_along(self):
        self.kill_when(self.start("--", "sleep", "1000"), "qemu", signal.SIGKILL)

    def test_ctrl_c(self):
        process = self.start("--", "sleep", "1000")
        self.kill_when(process, "qemu", signal.SIGINT)
        self.assertNotIn(b"Traceback", self.finish(process, 130)[1])

    def test_what_counts_as_trouble(self):
        for line in ("WARNING: CPU: 0 PID: 1 at mm/slub.c:1 kfree+0x1/0x2",
                     "BUG: sleeping function called from invalid context at mm/slab.h:1",
                     "kernel BUG at lib/list_debug.c:29!",
                     "Oops: general protection fault, probably for non-canonical address",
                     "watchdog: BUG: soft lockup - CPU#1 stuck for 26s! [a:1]",
                     "rcu: INFO: rcu_preempt self-detected stall on CPU",
                     "rcu: INFO: rcu_preempt detected stalls on CPUs/tasks:",
                     "INFO: task rmmod:1 blocked for more than 120 seconds.",
                     "unregister_netdevice: waiting for veth1 to become free. Usage count = 2"):
            self.assertEqual(find_trouble(f"fine\n[ 1.0] {line}\nfine\n"), f"[ 1.0] {line}")
        for line in ("traps: a[1] general protection fault ip:1 sp:2 error:0",
                     "a[1]: segfault at 0 ip 1 sp 2 error 4", "DEBUG: hello",
                     "softhca: loading out-of-tree module taints kernel."):
            self.assertIsNone(find_trouble(line))
