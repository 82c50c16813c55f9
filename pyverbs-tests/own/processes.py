# SPDX-License-Identifier: GPL-2.0
"""A part of a test that runs in a forked process, and the socket that joins the two."""

import contextlib
import ctypes
import fcntl
import gc
import mmap
import os
import pickle
import signal
import socket
import struct
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

from .host import PATIENCE, is_readable

NOBODY = 65534


def become_nobody() -> None:
    os.setgroups([])
    os.setgid(NOBODY)
    os.setuid(NOBODY)


@contextlib.contextmanager
def address_space_held(pid: int) -> Iterator[None]:
    """By a read of its command line, into a page whose fault nobody serves."""
    userfaultfd, handshake, register, missing = 323, 0xC018_AA3F, 0xC020_AA00, 1
    page = mmap.mmap(-1, mmap.PAGESIZE, flags=mmap.MAP_PRIVATE)
    addr = ctypes.addressof(ctypes.c_char.from_buffer(page))
    with open(f"/proc/{pid}/cmdline", "rb", buffering=0) as cmdline:
        reader = threading.Thread(target=cmdline.readinto, args=[page])
        with open(ctypes.CDLL(None).syscall(userfaultfd, os.O_NONBLOCK), "rb") as faults:
            fcntl.ioctl(faults, handshake, struct.pack("3Q", 0xAA, 0, 0))
            fcntl.ioctl(faults, register, struct.pack("4Q", addr, len(page), missing, 0))
            reader.start()
            if not is_readable(faults.fileno(), PATIENCE):
                raise AssertionError("the read didn't stall")
            yield
        reader.join()


class Line:
    """Carries Python values, and descriptors by SCM_RIGHTS."""

    def __init__(self, end: socket.socket) -> None:
        self.socket = end
        end.settimeout(3 * PATIENCE)

    def send(self, value: Any = None, fds: Sequence[int] = ()) -> None:
        socket.send_fds(self.socket, [pickle.dumps(value)], fds)

    def receive_with_fds(self) -> tuple[Any, list[int]]:
        data, fds, _, _ = socket.recv_fds(self.socket, 1 << 16, 4)
        value = pickle.loads(data) if data else AssertionError("the other process has gone")
        if isinstance(value, AssertionError):
            raise value
        return value, fds

    def receive(self) -> Any:
        return self.receive_with_fds()[0]


class Process(Line):
    """Runs `work`, whose failure the next receive raises. It inherits descriptors only if asked."""

    def __init__(self, work: Callable[[Line], None], inherit: bool = False) -> None:
        ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.pid = os.fork()
        if not self.pid:
            ours.close()
            self.run(work, Line(theirs), inherit)
        theirs.close()
        super().__init__(ours)
        self.status: int | None = None

    @staticmethod
    def run(work: Callable[[Line], None], line: Line, inherit: bool) -> NoReturn:
        try:
            # To collect one of the parent's pyverbs objects would destroy it.
            gc.disable()
            if not inherit:
                os.closerange(3, line.socket.fileno())
                os.closerange(line.socket.fileno() + 1, 1 << 20)
            work(line)
            line.send("finished")
            os._exit(0)
        except Exception:
            line.send(AssertionError(f"in the other process:\n{traceback.format_exc()}"))
        finally:
            os._exit(1)

    def wait(self) -> None:
        self.status = os.waitpid(self.pid, 0)[1]

    def finish(self) -> None:
        last = self.receive()
        self.wait()
        if last != "finished" or self.status:
            raise AssertionError(f"the other process said {last!r}, and ended on {self.status}")

    def stop(self) -> None:
        os.kill(self.pid, signal.SIGSTOP)
        if not os.WIFSTOPPED(os.waitpid(self.pid, os.WUNTRACED)[1]):
            raise AssertionError("the other process ended")

    def kill(self) -> None:
        if self.status is None:
            os.kill(self.pid, signal.SIGKILL)
            self.wait()

    def close(self) -> None:
        with contextlib.closing(self.socket):
            self.kill()
