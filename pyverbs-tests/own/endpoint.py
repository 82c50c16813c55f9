# SPDX-License-Identifier: GPL-2.0
"""A QP with its CQs: connecting it, posting to it, and checking what completes."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyverbs.enums as e
from pyverbs.cq import CQ, WC
from pyverbs.pd import PD
from pyverbs.qp import QP, QPAttr, QPCap, QPEx, QPInitAttr, QPInitAttrEx
from pyverbs.srq import SRQ

from harness import device

from .host import QUIET, Host, enum_name, eventually
from .memory import REMOTE_ACCESS, Span
from .requests import COMPLETES_AS, Address, Request, chain, recv_wr

RC, UC, UD = e.IBV_QPT_RC, e.IBV_QPT_UC, e.IBV_QPT_UD
TYPE_NAMES = {RC: "RC", UC: "UC", UD: "UD"}
RESET, INIT, RTR, RTS = e.IBV_QPS_RESET, e.IBV_QPS_INIT, e.IBV_QPS_RTR, e.IBV_QPS_RTS
SQD, SQE, ERR = e.IBV_QPS_SQD, e.IBV_QPS_SQE, e.IBV_QPS_ERR

MTU = 1024
QKEY = 0x1234_5678
GRH = 40

UD_OPS = e.IBV_QP_EX_WITH_SEND | e.IBV_QP_EX_WITH_SEND_WITH_IMM
UC_OPS = (UD_OPS | e.IBV_QP_EX_WITH_RDMA_WRITE | e.IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM
          | e.IBV_QP_EX_WITH_BIND_MW)
RC_OPS = (UC_OPS | e.IBV_QP_EX_WITH_RDMA_READ | e.IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP
          | e.IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD | e.IBV_QP_EX_WITH_LOCAL_INV
          | e.IBV_QP_EX_WITH_SEND_WITH_INV | e.IBV_QP_EX_WITH_FLUSH
          | e.IBV_QP_EX_WITH_ATOMIC_WRITE)
SEND_OPS = {RC: RC_OPS, UC: UC_OPS, UD: UD_OPS}

# The attributes that the specification requires on the way up to each state.
UC_MASKS = {
    INIT: e.IBV_QP_PKEY_INDEX | e.IBV_QP_PORT | e.IBV_QP_ACCESS_FLAGS,
    RTR: e.IBV_QP_AV | e.IBV_QP_PATH_MTU | e.IBV_QP_DEST_QPN | e.IBV_QP_RQ_PSN,
    RTS: e.IBV_QP_SQ_PSN,
}
REQUIRED = {
    UC: UC_MASKS,
    RC: {
        INIT: UC_MASKS[INIT],
        RTR: UC_MASKS[RTR] | e.IBV_QP_MAX_DEST_RD_ATOMIC | e.IBV_QP_MIN_RNR_TIMER,
        RTS: (UC_MASKS[RTS] | e.IBV_QP_TIMEOUT | e.IBV_QP_RETRY_CNT | e.IBV_QP_RNR_RETRY
              | e.IBV_QP_MAX_QP_RD_ATOMIC),
    },
    UD: {INIT: e.IBV_QP_PKEY_INDEX | e.IBV_QP_PORT | e.IBV_QP_QKEY, RTR: 0, RTS: e.IBV_QP_SQ_PSN},
}

# The timeout is about a second, so that a busy machine causes no retransmission.
CONNECTION = {
    "port_num": device.PORT, "pkey_index": 0, "qkey": QKEY, "qp_access_flags": REMOTE_ACCESS,
    "path_mtu": e.IBV_MTU_1024, "rq_psn": 0x12345, "sq_psn": 0x12345, "min_rnr_timer": 14,
    "timeout": 18, "retry_cnt": 7, "rnr_retry": 7, "max_rd_atomic": 4, "max_dest_rd_atomic": 4,
}


def status_name(status: int) -> str:
    return enum_name("IBV_WC_", status, "_ERR") or "success"


def next_completion(cq: CQ) -> WC:
    wcs = eventually(lambda: cq.poll(1)[1])
    if not wcs:
        raise AssertionError("no completion came")
    return wcs[0]


def expect_empty(cq: CQ) -> None:
    count, wcs = cq.poll(1)
    if count:
        raise AssertionError(f"unexpected completion of {wcs[0].wr_id:#x}: "
                             f"{status_name(wcs[0].status)}")


def expect_fields(wc: WC, **fields: int) -> None:
    for name, wanted in fields.items():
        if getattr(wc, name) != wanted:
            raise AssertionError(f"{name} is {getattr(wc, name):#x}, not {wanted:#x}")


@dataclass(frozen=True)
class Shape:
    """How a QP is created."""

    qp_type: int = RC
    # Post with ibv_wr_*(), not with ibv_post_send().
    builders: bool = False
    depth: int = 16
    sges: int = 4
    inline: int = 64
    signal_all: bool = False
    pd: PD | None = None
    srq: SRQ | None = None
    send_cq: CQ | None = None
    recv_cq: CQ | None = None


class Endpoint:
    def __init__(self, host: Host, shape: Shape) -> None:
        self.host, self.shape = host, shape
        self.send_cq = shape.send_cq or CQ(host.context, 2 * shape.depth + 16)
        self.recv_cq = shape.recv_cq or CQ(host.context, 2 * shape.depth + 16)
        self.address: Address | None = None

        pd = shape.pd or host.pd
        common = {
            "qp_type": shape.qp_type, "scq": self.send_cq, "rcq": self.recv_cq, "srq": shape.srq,
            "sq_sig_all": int(shape.signal_all),
            "cap": QPCap(shape.depth, shape.depth, shape.sges, shape.sges, shape.inline),
        }
        if shape.builders:
            attr = QPInitAttrEx(pd=pd, send_ops_flags=SEND_OPS[shape.qp_type], **common,
                                comp_mask=e.IBV_QP_INIT_ATTR_PD | e.IBV_QP_INIT_ATTR_SEND_OPS_FLAGS)
            self.qp = QPEx(host.context, attr)
        else:
            attr = QPInitAttr(**common)
            self.qp = QP(pd, attr)
        self.cap, self.qpn = attr.cap, self.qp.qp_num

    @property
    def headroom(self) -> int:
        """What a receive needs before the payload."""
        return GRH if self.shape.qp_type == UD else 0

    @property
    def state(self) -> int:
        return int(self.qp.query(e.IBV_QP_STATE)[0].qp_state)

    def move(self, state: int, mask: int = 0, **values: Any) -> None:
        attr = QPAttr(qp_state=state)
        for name, value in values.items():
            setattr(attr, name, value)
        self.qp.modify(attr, e.IBV_QP_STATE | mask)

    def connection(self, peer: "Endpoint", **changes: Any) -> dict[str, Any]:
        return {**CONNECTION, "ah_attr": self.host.path(), "dest_qp_num": peer.qpn, **changes}

    def connect(self, peer: "Endpoint", states: Sequence[int] = (INIT, RTR, RTS),
                **changes: Any) -> None:
        values = self.connection(peer, **changes)
        for state in states:
            self.move(state, REQUIRED[self.shape.qp_type][state], **values)
        if self.shape.qp_type == UD:
            self.address = Address(self.host.ah(self.shape.pd), peer.qpn, QKEY)

    def addressed(self, request: Request) -> Request:
        return replace(request, to=self.address) if self.address and not request.to else request

    def post(self, *requests: Request) -> None:
        """Post the requests in one call."""
        if not self.shape.builders:
            wrs = [self.addressed(request).send_wr() for request in requests]
            self.qp.post_send(chain(wrs))
            return
        self.qp.wr_start()
        for request in requests:
            self.addressed(request).build(self.qp)
        self.qp.wr_complete()

    def receive(self, spans: Span | Sequence[Span] = ()) -> int:
        """Post a receive, to the SRQ if the QP has one, and return its wr_id."""
        wr = recv_wr(spans)
        (self.shape.srq or self.qp).post_recv(wr)
        return int(wr.wr_id)

    def completion(self, cq: CQ, wr_id: int, status: int) -> WC:
        wc = next_completion(cq)
        if wc.status != status:
            raise AssertionError(f"wanted {status_name(status)}, got {status_name(wc.status)}")
        expect_fields(wc, wr_id=wr_id, qp_num=self.qpn)
        return wc

    def sent(self, request: Request, status: int = e.IBV_WC_SUCCESS) -> WC:
        """The next completion of the send queue is this request's."""
        wc = self.completion(self.send_cq, request.wr_id, status)
        if status == e.IBV_WC_SUCCESS:
            expect_fields(wc, opcode=COMPLETES_AS[request.opcode])
        return wc

    def received(self, wr_id: int, status: int = e.IBV_WC_SUCCESS, **fields: int) -> WC:
        """The next completion of the receive queue is this request's."""
        wc = self.completion(self.recv_cq, wr_id, status)
        if status == e.IBV_WC_SUCCESS:
            expect_fields(wc, **{"opcode": e.IBV_WC_RECV, **fields})
        return wc

    def run(self, request: Request, status: int = e.IBV_WC_SUCCESS) -> WC:
        self.post(request)
        return self.sent(request, status)

    def expect_idle(self, seconds: float = QUIET) -> None:
        time.sleep(seconds)
        expect_empty(self.send_cq)
        expect_empty(self.recv_cq)

    def expect_state(self, wanted: int) -> None:
        """A completion or an event may be seen just before the state that goes with it."""
        if not eventually(lambda: self.state == wanted):
            raise AssertionError(f"the QP is in {enum_name('IBV_QPS_', self.state)}, "
                                 f"not in {enum_name('IBV_QPS_', wanted)}")
