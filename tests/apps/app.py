# SPDX-License-Identifier: GPL-2.0
"""What every application's test stands on: the two ends, and the link that must carry its data."""

import os
import re
from pathlib import Path

import case
import hosts

PROGRAMS = f"{os.environ['SOFTHCA_BUILD']}/apps"
TWO_GUESTS = "SOFTHCA_PEER_ADDR4" in os.environ
KIB, MIB = 1 << 10, 1 << 20
PATH_MTU = 4096


def has_local_link():
    """The kernel's rxe has neither that link nor its switch."""
    switch = Path(f"/sys/class/infiniband/{hosts.HERE.device}/force_wire")
    return not TWO_GUESTS and switch.exists() and switch.read_text() == "0\n"


def rdma_listener(port):
    return f"rdma resource show cm_id | grep -q 'LISTEN.*:{port} '"


class App(case.Case):
    server = hosts.peer() if TWO_GUESTS else hosts.HERE
    link = "local" if has_local_link() else "wire"
    # What the software under test logs as an error or a warning on any adapter.
    usual_complaints = ()

    def setUp(self):
        self.kmsg = os.open("/dev/kmsg", os.O_RDONLY | os.O_NONBLOCK)
        os.lseek(self.kmsg, 0, os.SEEK_END)
        self.addCleanup(os.close, self.kmsg)
        self.addCleanup(self.check_log)

    def check_log(self):
        unusual = {line for line in case.complaints(self.kmsg)
                   if not any(re.search(usual, line) for usual in self.usual_complaints)}
        self.assertFalse(unusual, "in the kernel's log")

    def carrying(self, messages, size=0):
        """The device must carry that many messages from the client, of that many bytes in all."""
        return self.carried_by_link(max(messages, size // PATH_MTU if self.link == "wire" else 0))

    def daemon(self, host, command, ready):
        """Keep a command running until the test ends. It has started once `ready` succeeds."""
        job = self.enterContext(host.start(command))
        with host.start(f"until {ready}; do sleep 0.05; done") as waiter:
            hosts.eventually(lambda: waiter.status == 0 or job.status is not None, command)
        self.assertIsNone(job.status, job)
        return job
