# SPDX-License-Identifier: GPL-2.0
"""One program's view of the device: a context, its objects and its events."""

import contextlib
import os
import select
import time
from collections.abc import Callable, Sequence

import pyverbs.enums as e
from pyverbs.addr import AH, GID, AHAttr, GlobalRoute
from pyverbs.cq import CQ, CompChannel
from pyverbs.device import Context
from pyverbs.mr import MW
from pyverbs.pd import PD
from pyverbs.srq import SRQ, SrqAttr, SrqInitAttr

from harness import device
from harness.suites import SLOWDOWN

from .memory import FULL_ACCESS, Span

# Seconds to wait for what must come, and for what must not.
PATIENCE = 10 * SLOWDOWN
QUIET = 0.05


def eventually[T](attempt: Callable[[], T]) -> T:
    """The first true result, or a false one once our patience is at an end."""
    deadline = time.monotonic() + PATIENCE
    while True:
        late = time.monotonic() > deadline
        if (result := attempt()) or late:
            return result
        time.sleep(0.0005)


def enum_name(prefix: str, value: int, suffix: str = "") -> str:
    return "/".join(name for name, each in vars(e).items()
                    if name.startswith(prefix) and name.endswith(suffix) and each == value)


def event_fds() -> set[int]:
    found = set()
    for name in os.listdir("/proc/self/fd"):
        # The directory's own descriptor is listed, and closed by now.
        with contextlib.suppress(FileNotFoundError):
            if "infinibandevent" in os.readlink(f"/proc/self/fd/{name}"):
                found.add(int(name))
    return found


def with_event_fd[T](create: Callable[[], T]) -> tuple[T, int]:
    """pyverbs hides the descriptors of events, without which a wait could not time out."""
    before = event_fds()
    made = create()
    (fd,) = event_fds() - before
    return made, fd


def is_readable(fd: int, seconds: float) -> bool:
    return bool(select.select([fd], [], [], seconds)[0])


class Channel:
    """A CQ with a completion channel of its own."""

    def __init__(self, context: Context) -> None:
        self.channel, self.fd = with_event_fd(lambda: CompChannel(context))
        self.cq = CQ(context, 16, channel=self.channel)

    def expect_event(self) -> None:
        if not is_readable(self.fd, PATIENCE):
            raise AssertionError("the CQ raised no completion event")
        self.channel.get_cq_event(self.cq)

    def expect_no_event(self) -> None:
        if is_readable(self.fd, QUIET):
            raise AssertionError("the CQ raised a completion event")


class Host:
    def __init__(self, dev: device.Device) -> None:
        self.device = dev
        self.context, self.async_fd = with_event_fd(lambda: Context(name=dev.name))
        self.pd = PD(self.context)
        self.regions: list[Span] = []
        self.kept: list[object] = []
        self.ip_version = 4

    def close(self) -> None:
        self.context.close()

    def keep[T](self, made: T) -> T:
        """pyverbs destroys an object with its last reference, though the device may need it."""
        self.kept.append(made)
        return made

    def other_pd(self) -> PD:
        return self.keep(PD(self.context))

    def region(self, length: int, access: int = FULL_ACCESS, pd: PD | None = None) -> Span:
        self.regions.append(Span.register(pd or self.pd, length, access))
        return self.regions[-1]

    def pieces(self, lengths: Sequence[int]) -> list[Span]:
        """Spans with gaps between them, in two regions by turns, at falling addresses."""
        offset = sum(lengths) + 3 * len(lengths)
        regions = self.region(offset), self.region(offset)
        spans = []
        for index, length in enumerate(lengths):
            offset -= length + 3
            spans.append(regions[index % 2].at(offset, length))
        return spans

    def window(self, kind: int, pd: PD | None = None) -> MW:
        return self.keep(MW(pd or self.pd, kind))

    def srq(self, depth: int = 16, sges: int = 4, pd: PD | None = None) -> SRQ:
        return self.keep(SRQ(pd or self.pd, SrqInitAttr(SrqAttr(max_wr=depth, max_sge=sges))))

    def path(self) -> AHAttr:
        """To the device's own address, where every peer is."""
        gid = self.device.gid(self.ip_version)
        groups = gid.address.packed.hex(":", 2)
        route = GlobalRoute(dgid=GID(groups), sgid_index=gid.index, hop_limit=64)
        return AHAttr(is_global=1, gr=route, port_num=device.PORT)

    def ah(self, pd: PD | None = None) -> AH:
        return self.keep(AH(pd or self.pd, attr=self.path()))

    def next_event(self, seconds: float) -> int | None:
        if not is_readable(self.async_fd, seconds):
            return None
        event = self.context.get_async_event()
        event.ack()
        return int(event.event_type)

    def expect_events(self, *wanted: int) -> None:
        """These asynchronous events come next, in any order."""
        missing = list(wanted)
        while missing:
            event = self.next_event(PATIENCE)
            if event not in missing:
                got = "nothing" if event is None else enum_name("IBV_EVENT_", event)
                raise AssertionError(f"wanted {enum_name('IBV_EVENT_', missing[0])}, got {got}")
            missing.remove(event)

    def expect_no_event(self, seconds: float = QUIET) -> None:
        event = self.next_event(seconds)
        if event is not None:
            raise AssertionError(f"unexpected {enum_name('IBV_EVENT_', event)}")
