# SPDX-License-Identifier: GPL-2.0
"""Traffic that goes on while a row looks at it: a requester and a responder of traffic.c."""

import contextlib
import os
import struct
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from . import programs
from .machine import HERE, PATIENCE, Failure
from .tenant import Tenant
from .testbed import Link

MIB = 1 << 20


class Board(NamedTuple):
    """As in traffic.h."""
    ready: int
    posts: int
    completions: int
    errors: int
    retries_exceeded: int
    samples: int


BOARD = struct.Struct(f"{len(Board._fields)}Q")


@dataclass(frozen=True)
class Load:
    # A case of traffic.c.
    behaviour: str
    size: int
    qps: int
    # Requests outstanding on each QP.
    depth: int


@dataclass(frozen=True)
class Flow:
    load: Load
    board_fd: int
    requester: int
    responder: int

    def board(self) -> Board:
        for job in (self.responder, self.requester):
            if HERE.has_ended(job, 0):
                raise HERE.failure(job, "ended early")
        return Board(*BOARD.unpack(os.pread(self.board_fd, BOARD.size, 0)))

    def wait_until(self, condition: Callable[[Board], object]) -> None:
        deadline = time.monotonic() + PATIENCE
        while not condition(self.board()):
            if time.monotonic() > deadline:
                raise HERE.failure(self.requester, f"hung at {self.board()}")
            time.sleep(0.03)

    def bandwidth(self, seconds: float) -> float:
        """In MiB/s, over the time to come."""
        before, start = self.board(), time.monotonic()
        time.sleep(seconds)
        after, end = self.board(), time.monotonic()
        if after.errors:
            raise Failure(f"requests failed: {after}")
        return (after.completions - before.completions) * self.load.size / MIB / (end - start)


@contextlib.contextmanager
def flow(link: Link, load: Load, sender: Tenant | None = None,
         receiver: Tenant | None = None) -> Iterator[Flow]:
    """It is under way when this yields."""
    with contextlib.ExitStack() as stack:
        directory = stack.enter_context(tempfile.TemporaryDirectory())
        board = os.memfd_create("board")
        stack.callback(os.close, board)
        os.ftruncate(board, BOARD.size)
        jobs = []
        for host, case, tenant in ((link.server, "responder", receiver),
                                   (link.client, load.behaviour, sender)):
            command = programs.case("traffic", case, host, size=load.size, qps=load.qps,
                                    depth=load.depth, socket=f"{directory}/socket",
                                    board=f"/proc/{os.getpid()}/fd/{board}")
            jobs.append(stack.enter_context(
                HERE.running(tenant.enter(command) if tenant else command)))
        started = Flow(load, board, requester=jobs[1], responder=jobs[0])
        started.wait_until(lambda board: board.ready)
        yield started
