# SPDX-License-Identifier: GPL-2.0
"""The base of the tests of exports: `owner` exports, `far` imports, and `near` is far's client."""

import contextlib
import ctypes
import json
import mmap
import os
import select
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import pyverbs.enums as e
import softhca
from pyverbs.mr import MR, DmaBufMR
from pyverbs.pd import PD
from softhca._objects import ibv_pd

from harness import device

from .endpoint import Endpoint, Shape
from .host import PATIENCE, Host
from .memory import GUARD, REMOTE_ACCESS, Memory, Span, expect_bytes
from .processes import Line, Process
from .requests import READ, WRITE, Request
from .rig import Rig

READ_ONLY = e.IBV_ACCESS_REMOTE_READ
READ_WRITE = e.IBV_ACCESS_LOCAL_WRITE | REMOTE_ACCESS

verbs = ctypes.CDLL("libibverbs.so.1", use_errno=True)


def imported(host: Host, fd: int, access: int = READ_WRITE, offset: int = 0,
             length: int | None = None) -> Span:
    """With plain pyverbs. The span is only for requests: the owner's has the bytes."""
    if length is None:
        length = os.lseek(fd, 0, os.SEEK_END) - offset
    mr = host.keep(DmaBufMR(host.pd, length, access, fd, offset))
    return Span(Memory(0), mr, offset, length, mr.lkey, mr.rkey)


def looped(host: Host) -> Endpoint:
    endpoint = host.keep(Endpoint(host, Shape()))
    endpoint.connect(endpoint)
    return endpoint


def shared_span(length: int) -> Span:
    """Memory that forked processes share. It isn't registered."""
    memory = Memory(length)
    memory.actual = mmap.mmap(-1, len(memory.model))
    memory.actual[:] = memory.model
    memory.addr = ctypes.addressof(ctypes.c_char.from_buffer(memory.actual))
    return Span(memory, None, memory.addr + GUARD, length, 0, 0)


def register(host: Host, span: Span) -> Span:
    mr = host.keep(MR(host.pd, span.length, READ_WRITE, address=span.addr))
    return replace(span, mr=mr, lkey=mr.lkey, rkey=mr.rkey)


def deregister(pd: PD, handle: int) -> None:
    """An MR that another process registered, which pyverbs can only unimport."""
    verbs.ibv_import_mr.restype = ctypes.c_void_p
    mr = verbs.ibv_import_mr(ctypes.c_void_p(ibv_pd(pd)), handle)
    if not mr or verbs.ibv_dereg_mr(ctypes.c_void_p(mr)):
        raise AssertionError(f"MR {handle} can't be deregistered")


def listed_mrs() -> list[dict[str, Any]]:
    output = subprocess.run(["rdma", "-j", "-dd", "resource", "show", "mr"], check=True,
                            stdout=subprocess.PIPE, timeout=3 * PATIENCE).stdout
    return [{name.removeprefix("drv_"): value for name, value in entry.items()}
            for entry in json.loads(output)]


class SharingRig(Rig):
    def setUp(self) -> None:
        super().setUp()
        self.owner = self.host(device.find())

    def tearDown(self) -> None:
        super().tearDown()
        for region in self.owner.regions:
            region.memory.check()

    def process(self, work: Callable[[Line], None], inherit: bool = False) -> Process:
        return self.enterContext(contextlib.closing(Process(work, inherit)))

    def export(self, span: Span, access: int = READ_WRITE, **options: Any) -> int:
        return self.enterContext(softhca.export_mr(span.mr, access, **options)).fileno()

    def watch(self, span: Span) -> softhca.Watch:
        return self.enterContext(softhca.watch_mr(span.mr))

    def shared_span(self, length: int) -> Span:
        self.owner.regions.append(shared_span(length))
        return self.owner.regions[-1]

    def lender(self, span: Span, then: Callable[[Line], None] = Line.receive,
               **options: Any) -> tuple[Process, int]:
        """A process that has registered and exported the shared `span`, and that export."""
        def lend(line: Line) -> None:
            host = Host(device.find())
            export = softhca.export_mr(register(host, span).mr, READ_WRITE, **options)
            line.send(fds=[export.fileno()])
            then(line)

        process = self.process(lend)
        _, (fd,) = process.receive_with_fds()
        self.addCleanup(os.close, fd)
        return process, fd

    def expect_open(self, alias: Span, original: Span, host: Host | None = None) -> None:
        """`alias`, a span of `host` or of far, reads and writes the bytes of `original`."""
        host = host or self.far
        qp, ours = looped(host), host.region(original.length)
        data = original.data
        qp.run(Request(WRITE, alias, ours))
        expect_bytes(ours, data)
        ours.store(data[::-1])
        qp.run(Request(WRITE, ours, alias))
        expect_bytes(original, data[::-1])

    def expect_fenced(self, alias: Span, host: Host | None = None) -> None:
        """Neither key of `alias` works. tearDown() sees to it that no byte has changed."""
        host = host or self.far
        ours = host.region(alias.length)
        looped(host).run(Request(WRITE, alias, ours), e.IBV_WC_LOC_PROT_ERR)
        self.expect_denied(Request(WRITE, ours, alias), host)

    def expect_denied(self, request: Request, host: Host | None = None) -> None:
        """`request` names only keys of `host`, or of far, and its remote one is refused."""
        host = host or self.far
        a, b = (host.keep(Endpoint(host, Shape())) for _ in range(2))
        a.connect(b)
        b.connect(a)
        a.run(request, e.IBV_WC_REM_ACCESS_ERR)
        host.expect_events(e.IBV_EVENT_QP_ACCESS_ERR)

    def expect_readable(self, alias: Span, original: Span) -> None:
        ours = self.far.region(original.length)
        looped(self.far).run(Request(READ, ours, alias))
        expect_bytes(ours, original.data)

    def expect_told(self, watch: softhca.Watch, reason: softhca.RevokeReason | None) -> None:
        """Without waiting."""
        with select.epoll() as epoll:
            epoll.register(watch, select.EPOLLIN)
            self.assertEqual(epoll.poll(0), [(watch.fileno(), select.EPOLLIN)] if reason else [])
        self.assertIs(watch.wait(0), reason)

    @contextlib.contextmanager
    def fails(self, number: int) -> Iterator[None]:
        with self.assertRaises(OSError) as caught:
            yield
        self.assertEqual(caught.exception.errno, number, caught.exception)
