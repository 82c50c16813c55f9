# SPDX-License-Identifier: GPL-2.0
"""
A process that runs c/tenant.c, where its commands are described. It is small
and quick to fork, so that nearly all that it is charged is the driver's.
"""

import contextlib
import functools
import os
import signal
import socket
import struct

from harness import c_cases

from .accounts import PAGE, PATIENCE, numbers, read

PROGRAM = c_cases.build(["tenant.c", "-lsofthca"], optimize="-O0")

# As in the C headers.
RC, UC = 2, 3
WRITE, SEND, READ = 0, 2, 4
OUTLIVE_OWNER = 2

DEFAULTS = {"cq": (1,), "qp": (RC, 1), "srq": (1,), "mr": (PAGE,), "export": (OUTLIVE_OWNER,)}


class Died(AssertionError):
    pass


class Tenant:
    def __init__(self, begin):
        """`begin` is given the new process's end of the socket, and returns its pid."""
        self.socket, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.socket.settimeout(3 * PATIENCE)
        with theirs:
            self.pid = begin(theirs.fileno())
        self.status = None
        self.answer()

    def start(self, *words):
        self.socket.send(" ".join(map(str, words)).encode())

    def answer(self):
        if not (data := self.socket.recv(8)):
            raise Died(f"the tenant has ended on {self.wait()}")
        (value,) = struct.unpack("q", data)
        if value < 0:
            raise OSError(-value, os.strerror(-value))
        return value

    def do(self, *words):
        self.start(*words)
        return self.answer()

    def interrupt(self):
        """Ends a command that would go on for ever, and returns its answer."""
        answer = self.do("nothing")
        self.answer()
        return answer

    def make(self, kind, *args, count=1):
        self.do("make", kind, count, *(args or DEFAULTS.get(kind, ())))

    def make_each(self, *kinds):
        for kind in kinds:
            self.make(kind)

    def free(self, kind, count=1):
        self.do("free", kind, count)

    def take(self, kind, owner, index=0):
        self.do("take", kind, owner.pid, owner.do("name", kind, index))

    def fork(self, cgroup):
        directory = os.open(cgroup.path, os.O_RDONLY)
        try:
            return Tenant(lambda line: self.do("fork", line, directory))
        finally:
            os.close(directory)

    def move(self, cgroup):
        cgroup.write("cgroup.procs", self.pid)

    def aim_at(self, peer):
        self.do("aim", peer.do("address"), peer.do("rkey"))

    def run(self, opcode, offset, length, count=1):
        self.do("post", opcode, offset, length, count)
        self.do("complete", count)

    def workers(self):
        return [int(tid) for tid in os.listdir(f"/proc/{self.pid}/task") if int(tid) != self.pid]

    def locked_bytes(self):
        return numbers(read(f"/proc/{self.pid}/status"))["VmPin"] * 1024

    def stop(self):
        os.kill(self.pid, signal.SIGSTOP)
        assert os.WIFSTOPPED(os.waitpid(self.pid, os.WUNTRACED)[1])

    @contextlib.contextmanager
    def stopped(self):
        self.stop()
        yield
        os.kill(self.pid, signal.SIGCONT)

    def wait(self):
        self.status = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        return self.status

    def kill(self):
        if self.status is None:
            os.kill(self.pid, signal.SIGKILL)
            self.wait()
        self.socket.close()


@functools.cache
def ancestor(dev):
    """Of all tenants of that device. It holds nothing, and is in no test's cgroup."""
    gid = str(dev.gid(4).index)
    return Tenant(lambda line: os.posix_spawn(
        f"/proc/self/fd/{PROGRAM}", ["tenant", dev.name, gid, gid, "tenant"], os.environ,
        file_actions=[(os.POSIX_SPAWN_DUP2, line, 0)]))
