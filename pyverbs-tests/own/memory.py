# SPDX-License-Identifier: GPL-2.0
"""Registered memory that knows what it should hold."""

import ctypes
import mmap
import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import pyverbs.enums as e
from pyverbs.mr import MR
from pyverbs.pd import PD
from pyverbs.wr import SGE

REMOTE_ACCESS = e.IBV_ACCESS_REMOTE_READ | e.IBV_ACCESS_REMOTE_WRITE | e.IBV_ACCESS_REMOTE_ATOMIC
FULL_ACCESS = e.IBV_ACCESS_LOCAL_WRITE | REMOTE_ACCESS | e.IBV_ACCESS_MW_BIND

# A region starts just short of a page's end, so that even small ones cross pages.
GUARD = mmap.PAGESIZE - 24

noise = random.Random(0)


class Memory:
    """Random bytes and a model of them. A byte that changes unannounced fails check()."""

    def __init__(self, length: int) -> None:
        self.model = bytearray(noise.randbytes(GUARD + length + GUARD))
        self.actual = mmap.mmap(-1, len(self.model), flags=mmap.MAP_PRIVATE)
        self.actual[:] = self.model
        self.addr = ctypes.addressof(ctypes.c_char.from_buffer(self.actual))

    def check(self) -> None:
        actual = self.actual[:]
        if actual != self.model:
            wrong = [offset - GUARD for offset, byte in enumerate(actual)
                     if byte != self.model[offset]]
            raise AssertionError(f"{len(wrong)} bytes are wrong, from offset {wrong[0]} to "
                                 f"{wrong[-1]} of a region of {len(actual) - 2 * GUARD}")


@dataclass(frozen=True)
class Span:
    """Bytes in or around a region, and the keys that a request names them by."""

    memory: Memory
    mr: MR
    addr: int
    length: int
    lkey: int
    rkey: int

    @classmethod
    def register(cls, pd: PD, length: int, access: int) -> "Span":
        memory = Memory(length)
        mr = MR(pd, max(length, 1), access, address=memory.addr + GUARD)
        return cls(memory, mr, memory.addr + GUARD, length, mr.lkey, mr.rkey)

    def at(self, offset: int, length: int) -> "Span":
        """Nothing keeps the result inside this span."""
        return replace(self, addr=self.addr + offset, length=length)

    def keyed(self, key: int) -> "Span":
        return replace(self, lkey=key, rkey=key)

    @property
    def sge(self) -> SGE:
        return SGE(self.addr, self.length, self.lkey)

    @property
    def range(self) -> slice:
        start = self.addr - self.memory.addr
        return slice(start, start + self.length)

    @property
    def data(self) -> bytes:
        """What the span should hold."""
        return bytes(self.memory.model[self.range])

    @property
    def actual(self) -> bytes:
        return self.memory.actual[self.range]

    def store(self, data: bytes) -> None:
        self.memory.actual[self.range] = data
        self.memory.model[self.range] = data

    def allow_any(self) -> None:
        """Accept what is there now: the specification leaves it undefined."""
        self.store(self.actual)


def as_list(spans: Span | Sequence[Span]) -> list[Span]:
    return [spans] if isinstance(spans, Span) else list(spans)


def gathered(spans: Iterable[Span]) -> bytes:
    return b"".join(span.data for span in spans)


def announce(spans: Span | Sequence[Span], data: bytes) -> None:
    """Scatter `data` over the models of `spans`."""
    for span in as_list(spans):
        piece, data = data[:span.length], data[span.length:]
        span.memory.model[span.at(0, len(piece)).range] = piece
    if data:
        raise ValueError("the spans are too short for the data")


def expect_bytes(spans: Span | Sequence[Span], data: bytes) -> None:
    """`data` has arrived in `spans`, and nothing else in or around their regions has changed."""
    announce(spans, data)
    for memory in {span.memory for span in as_list(spans)}:
        memory.check()
