# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Keys that end: arming one, ending it, and hearing of its end."""

import ctypes
import enum
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, Self

from ._library import (ARM_MANY_USES, ARM_ZERO_BASED, WC_KEY_END, ArmAttr, RawKeyEnd, TicketAttr,
                       check, lib, unsigned)
from ._objects import CQ, MR, PD, QP, ibv_cq, ibv_cq_ex, ibv_mr, ibv_pd, ibv_qp, ibv_qp_ex

MAX_ONCE_READ = 16 << 20
MAX_LEASE_NS = 1 << 62


class WC(Protocol):
    """A pyverbs.cq.WC."""

    wr_id: int
    status: int
    opcode: int
    vendor_err: int
    byte_len: int
    imm_data: int
    qp_num: int


class KeyEndReason(enum.IntEnum):
    # One that is newer than this module.
    UNKNOWN = 0
    USED = 1
    EXPIRED = 2
    REVOKED = 3
    CUT_OFF = 4

    @classmethod
    def _missing_(cls, value: object) -> "KeyEndReason":
        return cls.UNKNOWN


@dataclass(frozen=True)
class KeyEnd:
    """The buffer is its owner's again. See softhcadv_wc_key_end(3)."""

    wr_id: int
    rkey: int
    reason: KeyEndReason
    qp_num: int
    byte_len: int


def arm_attr(mr: MR, addr: int, length: int, access: int, end_wr_id: int, lease_ns: int,
             many_uses: bool, zero_based: bool) -> ArmAttr:
    flags = (ARM_MANY_USES if many_uses else 0) | (ARM_ZERO_BASED if zero_based else 0)
    return ArmAttr(mr=ibv_mr(mr), addr=unsigned("addr", addr, 64),
                   length=unsigned("length", length, 64), access=unsigned("access", access, 32),
                   end_wr_id=unsigned("end_wr_id", end_wr_id, 64),
                   lease_ns=unsigned("lease_ns", lease_ns, 64), flags=flags)


class Ticket:
    """
    Is armed again and again, each time under a new key, whose end `cq` is told of. See
    softhcadv_create_ticket(3).

    pyverbs doesn't know of it, so close it before its PD, its CQ or their context: by close(), a
    `with` block, or its last reference. It keeps those alive, and the MR of its latest key.
    """

    _pointer = 0

    def __init__(self, pd: PD, cq: CQ) -> None:
        self.pd, self.cq = pd, cq
        self.mr: MR | None = None
        # ctypes lets other threads run during a call, and one of them might close the ticket.
        self._lock = threading.Lock()
        self._pointer = lib.softhcadv_create_ticket(ibv_pd(pd), TicketAttr(cq=ibv_cq(cq)))
        if not self._pointer:
            check(ctypes.get_errno())

    def _call(self, function: Callable[[int], int]) -> None:
        with self._lock:
            if not self._pointer:
                raise ValueError("the Ticket is closed")
            # Once the device is gone, the PD and its context can be closed under us.
            ibv_pd(self.pd)
            check(function(self._pointer))

    def arm(self, mr: MR, addr: int, length: int, access: int, *, end_wr_id: int = 0,
            lease_ns: int = 0, many_uses: bool = False, zero_based: bool = False) -> int:
        """Return a new rkey for `length` bytes of `mr` at `addr`. See softhcadv_arm_ticket(3)."""
        attr = arm_attr(mr, addr, length, access, end_wr_id, lease_ns, many_uses, zero_based)
        rkey = ctypes.c_uint32()
        self._call(lambda ticket: lib.softhcadv_arm_ticket(ticket, attr, rkey))
        self.mr = mr
        return rkey.value

    def wr_arm(self, qp: QP, mr: MR, addr: int, length: int, access: int, *, end_wr_id: int = 0,
               lease_ns: int = 0, many_uses: bool = False, zero_based: bool = False) -> int:
        """The same, as a request of the batch that the QPEx `qp` has started."""
        attr = arm_attr(mr, addr, length, access, end_wr_id, lease_ns, many_uses, zero_based)
        rkey, pointer = ctypes.c_uint32(), ibv_qp_ex(qp)
        self._call(lambda ticket: lib.softhcadv_wr_arm_ticket(pointer, ticket, attr, rkey))
        self.mr = mr
        return rkey.value

    def extend(self, rkey: int, lease_ns: int) -> None:
        """Set the key's deadline from now, or remove it with 0. See softhcadv_extend_key(3)."""
        arguments = unsigned("rkey", rkey, 32), unsigned("lease_ns", lease_ns, 64)
        self._call(lambda ticket: lib.softhcadv_extend_key(ticket, *arguments))

    def revoke(self, rkey: int) -> None:
        """Once this returns, the key reaches no memory. See softhcadv_revoke_key(3)."""
        self._call(lambda ticket: lib.softhcadv_revoke_key(ticket, unsigned("rkey", rkey, 32)))

    def close(self) -> None:
        """Revoke a live key, and destroy the ticket."""
        def destroy(ticket: int) -> int:
            status: int = lib.softhcadv_destroy_ticket(ticket)
            if not status:
                self._pointer = 0
            return status

        if self._pointer:
            try:
                self._call(destroy)
            except ValueError:
                # It has gone already, by another thread's hand or with the device.
                self._pointer = 0
        self.mr = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self) -> None:
        self.close()


def key_end(wc: WC) -> KeyEnd | None:
    """What a completion from CQ.poll() says of a key's end, or None if it is of another kind."""
    if wc.status or wc.opcode != WC_KEY_END:
        return None
    return KeyEnd(wc.wr_id, wc.imm_data, KeyEndReason(wc.vendor_err), wc.qp_num, wc.byte_len)


def read_key_end(cq: CQ) -> KeyEnd | None:
    """The same for the current completion of a CQEX, between start_poll() and end_poll()."""
    end = RawKeyEnd()
    if not lib.softhcadv_wc_read_key_end(ibv_cq_ex(cq), end):
        return None
    return KeyEnd(end.wr_id, end.rkey, KeyEndReason(end.reason), end.qp_num, end.byte_len)


def fence_mr(mr: MR) -> None:
    """End the remote rights of the MR's own rkey. See softhcadv_fence_mr(3)."""
    check(lib.softhcadv_fence_mr(ibv_mr(mr)))


def tolerate_bad_keys(qp: QP) -> None:
    """Let a bad rkey cost only its request. See softhcadv_tolerate_bad_keys(3)."""
    check(lib.softhcadv_tolerate_bad_keys(ibv_qp(qp)))
