# SPDX-License-Identifier: GPL-2.0
"""A send request that can be posted by either interface: ibv_post_send() or ibv_wr_*()."""

import itertools
import socket
from collections.abc import Sequence
from dataclasses import dataclass, field

import pyverbs.enums as e
from pyverbs.addr import AH
from pyverbs.mr import MW, MWBindInfo
from pyverbs.qp import DataBuffer, QPEx
from pyverbs.wr import SGE, RecvWR, SendWR

from .memory import Span, as_list

SEND = e.IBV_WR_SEND
SEND_IMM = e.IBV_WR_SEND_WITH_IMM
SEND_INV = e.IBV_WR_SEND_WITH_INV
WRITE = e.IBV_WR_RDMA_WRITE
WRITE_IMM = e.IBV_WR_RDMA_WRITE_WITH_IMM
READ = e.IBV_WR_RDMA_READ
CMP_SWAP = e.IBV_WR_ATOMIC_CMP_AND_SWP
FETCH_ADD = e.IBV_WR_ATOMIC_FETCH_AND_ADD
ATOMIC_WRITE = e.IBV_WR_ATOMIC_WRITE
FLUSH = e.IBV_WR_FLUSH
BIND = e.IBV_WR_BIND_MW
LOCAL_INV = e.IBV_WR_LOCAL_INV

SIGNALED = e.IBV_SEND_SIGNALED
INLINE = e.IBV_SEND_SIGNALED | e.IBV_SEND_INLINE

COMPLETES_AS = {
    SEND: e.IBV_WC_SEND, SEND_IMM: e.IBV_WC_SEND, SEND_INV: e.IBV_WC_SEND,
    WRITE: e.IBV_WC_RDMA_WRITE, WRITE_IMM: e.IBV_WC_RDMA_WRITE, READ: e.IBV_WC_RDMA_READ,
    CMP_SWAP: e.IBV_WC_COMP_SWAP, FETCH_ADD: e.IBV_WC_FETCH_ADD,
    BIND: e.IBV_WC_BIND_MW, LOCAL_INV: e.IBV_WC_LOCAL_INV,
    FLUSH: e.IBV_WC_FLUSH, ATOMIC_WRITE: e.IBV_WC_ATOMIC_WRITE,
}

# All 64 bits of a wr_id must come back.
wr_ids = itertools.count(0xF123_4567_0000_0000)


@dataclass(frozen=True)
class Address:
    ah: AH
    qpn: int
    qkey: int


@dataclass
class Request:
    opcode: int
    local: Span | Sequence[Span] = ()
    # The target. For a bind, what the window is to cover, and its new key.
    remote: Span | None = None
    flags: int = SIGNALED
    imm: int = 0
    invalidate: int = 0
    compare_add: int = 0
    swap: int = 0
    flush_type: int = e.IBV_FLUSH_GLOBAL
    flush_level: int = e.IBV_FLUSH_RANGE
    window: MW | None = None
    window_access: int = 0
    to: Address | None = None
    wr_id: int = field(default_factory=lambda: next(wr_ids))

    @property
    def spans(self) -> list[Span]:
        return as_list(self.local)

    @property
    def target(self) -> Span:
        if not self.remote:
            raise ValueError("this opcode needs a remote span")
        return self.remote

    def bind_info(self) -> MWBindInfo:
        return MWBindInfo(self.target.mr, self.target.addr, self.target.length, self.window_access)

    def send_wr(self) -> SendWR:
        sges = sge_list(self.spans)
        wr = SendWR(wr_id=self.wr_id, opcode=self.opcode, num_sge=len(sges), sg=sges,
                    send_flags=self.flags, imm_data=self.invalidate or socket.htonl(self.imm))
        wr.num_sge = len(self.spans)
        if self.to:
            wr.set_wr_ud(self.to.ah, self.to.qpn, self.to.qkey)
        elif self.opcode in (CMP_SWAP, FETCH_ADD):
            wr.set_wr_atomic(self.target.rkey, self.target.addr, self.compare_add, self.swap)
        elif self.opcode == BIND:
            # pyverbs chooses the key here: the one after the window's own.
            wr.set_bind_wr(self.window, self.bind_info())
        elif self.remote:
            wr.set_wr_rdma(self.remote.rkey, self.remote.addr)
        return wr

    def build(self, qp: QPEx) -> None:
        """Add the request to the batch that `qp` has started."""
        qp.wr_id, qp.wr_flags = self.wr_id, self.flags
        self.call_builder(qp)
        if self.to:
            qp.wr_set_ud_addr(self.to.ah, self.to.qpn, self.to.qkey)
        if self.opcode != ATOMIC_WRITE:
            self.call_data_setter(qp)

    def call_builder(self, qp: QPEx) -> None:
        target = (self.remote.rkey, self.remote.addr) if self.remote else ()
        builders = {
            SEND: qp.wr_send,
            SEND_IMM: lambda: qp.wr_send_imm(self.imm),
            SEND_INV: lambda: qp.wr_send_inv(self.invalidate),
            WRITE: lambda: qp.wr_rdma_write(*target),
            WRITE_IMM: lambda: qp.wr_rdma_write_imm(*target, self.imm),
            READ: lambda: qp.wr_rdma_read(*target),
            CMP_SWAP: lambda: qp.wr_atomic_cmp_swp(*target, self.compare_add, self.swap),
            FETCH_ADD: lambda: qp.wr_atomic_fetch_add(*target, self.compare_add),
            ATOMIC_WRITE: lambda: qp.wr_atomic_write(*target, self.spans[0].data),
            FLUSH: lambda: qp.wr_flush(*target, self.target.length, self.flush_type,
                                       self.flush_level),
            BIND: lambda: qp.wr_bind_mw(self.window, self.target.rkey, self.bind_info()),
            LOCAL_INV: lambda: qp.wr_local_inv(self.invalidate),
        }
        builders[self.opcode]()

    def call_data_setter(self, qp: QPEx) -> None:
        spans = self.spans
        if self.flags & e.IBV_SEND_INLINE and len(spans) == 1:
            qp.wr_set_inline_data(spans[0].addr, spans[0].length)
        elif self.flags & e.IBV_SEND_INLINE:
            qp.wr_set_inline_data_list(len(spans),
                                       [DataBuffer(span.addr, span.length) for span in spans])
        elif len(spans) == 1:
            qp.wr_set_sge(spans[0].sge)
        elif spans:
            qp.wr_set_sge_list(len(spans), sge_list(spans))


def sge_list(spans: list[Span]) -> list[SGE]:
    """pyverbs refuses an empty list, so the caller sets num_sge afterwards."""
    return [span.sge for span in spans] or [SGE(0, 0, 0)]


def recv_wr(spans: Span | Sequence[Span]) -> RecvWR:
    sges = sge_list(as_list(spans))
    wr = RecvWR(wr_id=next(wr_ids), num_sge=len(sges), sg=sges)
    wr.num_sge = len(as_list(spans))
    return wr


def chain(wrs: Sequence[SendWR] | Sequence[RecvWR]) -> SendWR | RecvWR:
    """The links are bare pointers: keep `wrs` until it is posted."""
    for wr, following in itertools.pairwise(wrs):
        wr.next_wr = following
    return wrs[0]
