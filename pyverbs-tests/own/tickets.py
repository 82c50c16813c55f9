# SPDX-License-Identifier: GPL-2.0
"""The base of the tests of keys that end: `far` arms them, and `near` uses them."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import pyverbs.enums as e
import softhca
from pyverbs.cq import CQ
from softhca import KeyEnd, KeyEndReason, Ticket

from .endpoint import MTU, Endpoint, expect_empty, next_completion
from .host import eventually
from .memory import REMOTE_ACCESS, Span, expect_bytes
from .requests import ATOMIC_WRITE, CMP_SWAP, FETCH_ADD, READ, WRITE, WRITE_IMM, Request, wr_ids
from .sharing import SharingRig

USED, EXPIRED = KeyEndReason.USED, KeyEndReason.EXPIRED
REVOKED, CUT_OFF = KeyEndReason.REVOKED, KeyEndReason.CUT_OFF
DENIED = e.IBV_WC_REM_ACCESS_ERR

MILLISECOND = 10 ** 6
HOUR = 3600 * 10 ** 9

# Either link moves this many bytes in several steps.
LONG = 300 * MTU + 5

# Each operation that spends a key, with lengths of one packet and of many.
USES = [(WRITE, 1), (WRITE, LONG), (READ, 1), (READ, LONG), (FETCH_ADD, 8), (CMP_SWAP, 8),
        (ATOMIC_WRITE, 8)]


@dataclass(frozen=True)
class Key:
    ticket: Ticket
    # What it covers, with its value as the rkey.
    span: Span
    wr_id: int

    @property
    def value(self) -> int:
        return self.span.rkey

    def revoke(self) -> None:
        self.ticket.revoke(self.value)

    def extend(self, lease_ns: int) -> None:
        self.ticket.extend(self.value, lease_ns)


def word(data: bytes) -> int:
    return int.from_bytes(data, sys.byteorder)


def expect_effect(request: Request, target: Span | None = None) -> None:
    """`request` was applied once. `target` has its remote bytes, if it names them otherwise."""
    (local,), target = request.spans, target or request.target
    if request.opcode in (WRITE, WRITE_IMM, ATOMIC_WRITE):
        expect_bytes(target, local.data)
        return
    expect_bytes(local, target.data)
    if request.opcode == FETCH_ADD:
        total = (word(target.data) + request.compare_add) % 2 ** 64
        expect_bytes(target, total.to_bytes(8, sys.byteorder))
    elif request.opcode == CMP_SWAP:
        expect_bytes(target, request.swap.to_bytes(8, sys.byteorder))


class TicketRig(SharingRig):
    """A test also fails if a key has ended that it didn't expect to."""

    def setUp(self) -> None:
        super().setUp()
        self.ends = CQ(self.far.context, 64)

    def tearDown(self) -> None:
        expect_empty(self.ends)
        super().tearDown()

    def ticket(self, cq: CQ | None = None) -> Ticket:
        return self.enterContext(Ticket(self.far.pd, cq or self.ends))

    def buffer(self, length: int) -> Span:
        """A region that no peer can reach by its own rkey."""
        return self.far.region(length, e.IBV_ACCESS_LOCAL_WRITE)

    def arm(self, span: Span, access: int = REMOTE_ACCESS, ticket: Ticket | None = None,
            batch: Endpoint | None = None, **options: Any) -> Key:
        """By a call, or as a request of the batch that the endpoint `batch` has started."""
        ticket, wr_id = ticket or self.ticket(), next(wr_ids)
        arguments = span.mr, span.addr, span.length, access
        if batch:
            rkey = ticket.wr_arm(batch.qp, *arguments, end_wr_id=wr_id, **options)
        else:
            rkey = ticket.arm(*arguments, end_wr_id=wr_id, **options)
        return Key(ticket, replace(span, rkey=rkey), wr_id)

    def request(self, opcode: int, target: Span, **fields: Any) -> Request:
        """One that changes some byte, here or there, if it is applied."""
        operands = {FETCH_ADD: {"compare_add": 0x0102_0304_0506_0708},
                    CMP_SWAP: {"compare_add": word(target.data[:8]), "swap": next(wr_ids)}}
        return Request(opcode, self.near.region(target.length), target,
                       **operands.get(opcode, {}), **fields)

    def tolerant_pair(self, **options: Any) -> tuple[Endpoint, Endpoint]:
        pair = self.pair(**options)
        for endpoint in pair:
            softhca.tolerate_bad_keys(endpoint.qp)
        return pair

    def expect_end(self, key: Key, reason: KeyEndReason, by: Endpoint | None = None,
                   byte_len: int = 0) -> None:
        self.assertEqual(softhca.key_end(next_completion(key.ticket.cq)),
                         KeyEnd(key.wr_id, key.value, reason, by.qpn if by else 0, byte_len))

    def expect_ended(self, key: Key, reason: KeyEndReason, by: Endpoint | None = None) -> None:
        """Without waiting."""
        self.assertEqual([softhca.key_end(wc) for wc in key.ticket.cq.poll(2)[1]],
                         [KeyEnd(key.wr_id, key.value, reason, by.qpn if by else 0, 0)])

    def spend(self, key: Key, opcode: int = WRITE,
              pair: Iterable[Endpoint] | None = None) -> None:
        a, b = pair or self.pair()
        request = self.request(opcode, key.span)
        a.run(request)
        self.expect_end(key, USED, b, key.span.length)
        expect_effect(request)

    def expect_refused(self, opcode: int, target: Span) -> None:
        """On a connection of its own. tearDown() sees to it that no byte has changed."""
        self.pair()[0].run(self.request(opcode, target), DENIED)
        self.far.expect_events(e.IBV_EVENT_QP_ACCESS_ERR)

    def stall(self, sender: Endpoint, target: Span) -> Request:
        """Begin a LONG write, whose last packet waits until the peer posts a receive."""
        request = self.request(WRITE_IMM, target)
        sender.post(request)
        start = request.spans[0].at(0, MTU).data
        self.assertTrue(eventually(lambda: target.at(0, MTU).actual == start))
        return request
