# SPDX-License-Identifier: GPL-2.0
"""Building, in a checkout of the runner whose module is a few lines that warn as they load."""

import shutil
import signal
import tempfile
from pathlib import Path

import kernel_build
import vm

MODULE = "drivers/infiniband/sw/softhca"
SOURCE = """
#include <linux/module.h>
#include "word.h"

static int __init start(void)
{
    WARN(true, WORD);
    return 0;
}
module_init(start);
MODULE_DESCRIPTION("A test of the runner");
MODULE_LICENSE("GPL");
"""


class Build(vm.Case):
    def setUp(self):
        self.checkout = self.scratch()
        for folder in ("scripts", "provider", "include", "python", "tools"):
            shutil.copytree(vm.CHECKOUT / folder, self.checkout / folder)
        self.runner = self.checkout / "scripts/softhca-vm"
        self.module = self.checkout / MODULE
        self.module.mkdir(parents=True)
        (self.checkout / "Kbuild").write_text(f"obj-m += {MODULE}/\n")
        (self.module / "Kbuild").write_text("obj-m += softhca.o rdma_rxe.o\n")
        (self.module / "softhca.c").write_text('#include <linux/module.h>\nMODULE_LICENSE("GPL");')
        (self.module / "rdma_rxe.c").write_text(SOURCE)

    def say(self, word):
        (self.module / "word.h").write_text(f"#define WORD {word}\n")

    def test_changes_reach_the_guest_whose_warning_fails_the_run(self):
        build = ("--driver", "compat", "--build-only")
        self.say("no string")
        before = sorted(self.checkout.rglob("*"))
        self.assertIn(b"word.h", self.run_vm(*build, status=125)[1])

        self.say('"first"')
        self.kill_when(self.start(*build), "cc1", signal.SIGKILL)
        for process in [self.start(*build), self.start(*build)]:
            self.finish(process)

        self.say('"second thoughts"')
        _, err = self.run_vm("--driver", "compat", "--", "true", status=125)
        self.assertIn(b"kernel reported trouble", err)
        self.assertIn(b"second thoughts", err)
        self.assertIn(b"Call Trace", err)
        self.assertEqual(sorted(self.checkout.rglob("*")), before)

    def test_the_module_is_built_for_the_users_kernel(self):
        kernel = kernel_build.make(Path(self.enterContext(tempfile.TemporaryDirectory())) / "linux")
        (kernel / "include/only_here.h").write_text('#define WORD "from my own kernel"\n')
        (self.module / "word.h").write_text("#include <only_here.h>\n")
        _, err = self.run_vm("--kernel", kernel, "--driver", "compat", "--", "true", status=125)
        self.assertIn(b"kernel reported trouble", err)
        self.assertIn(b"from my own kernel", err)
