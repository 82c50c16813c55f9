# SPDX-License-Identifier: GPL-2.0
"""The longer tests of cgroups, on the link of the run. They measure the machine, so run alone."""

import contextlib
import subprocess

from cgroups import rig, test_isolation, test_memory


class Share(test_memory.Share):
    scale = 10


class Isolation(test_isolation.Neighbours, rig.Rig):
    rounds = 20
    qps = 64


@contextlib.contextmanager
def debugged(tenant):
    with subprocess.Popen(["gdb", "-batch", "-nx", "-readnever", "-p", str(tenant.pid),
                           "-ex", "info threads", "-ex", "shell echo attached; read line"],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as gdb:
        said = ""
        while (line := gdb.stdout.readline()) != "attached\n":
            assert line, said
            said += line
        assert f'"softhca-{tenant.pid}"' in said, said
        yield
        assert "detached" in gdb.communicate("\n")[0]


class Debugger(rig.Rig):
    def test_process_answers_under_gdb(self):
        requester, responder = self.pair(*self.cgroups("near", "far"))
        self.expect_service(requester, responder, debugged(responder))
        self.expect_service(requester, responder)
