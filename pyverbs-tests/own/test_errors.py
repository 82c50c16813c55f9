# SPDX-License-Identifier: GPL-2.0
"""Messages that don't fit, opcodes that don't belong, and what follows an error."""

import pyverbs.enums as e

from .endpoint import ERR, MTU, RC, RTS, SQE, TYPE_NAMES, UC, UD
from .memory import expect_bytes
from .requests import (CMP_SWAP, FETCH_ADD, LOCAL_INV, READ, SEND, SEND_INV, WRITE, WRITE_IMM,
                       Request)
from .rig import Rig

FLUSHED = e.IBV_WC_WR_FLUSH_ERR


class Lengths(Rig):
    def test_rc_send_longer_than_the_receive(self):
        for room, size in ((0, 1), (99, 100), (MTU, MTU + 1), (3 * MTU + 5, 70 * MTU)):
            with self.subTest(room=room, size=size):
                a, b = self.pair()
                # The region goes on, so only the receive's own length stops the bytes.
                into = self.far.region(size).at(0, room)
                wr_id, later = b.receive(into), b.receive()
                a.run(Request(SEND, self.near.region(size)), e.IBV_WC_REM_INV_REQ_ERR)
                b.received(wr_id, e.IBV_WC_LOC_LEN_ERR)
                b.received(later, FLUSHED)
                into.allow_any()
                a.expect_state(ERR)
                b.expect_state(ERR)

    def test_unreliable_send_longer_than_the_receive(self):
        for qp_type, room, size in ((UC, 99, 100), (UC, MTU + 5, 4 * MTU), (UD, 139, 100),
                                    (UD, 39, 0)):
            with self.subTest(TYPE_NAMES[qp_type], room=room, size=size):
                a, b = self.pair(qp_type)
                into = self.far.region(size + 40).at(0, room)
                wr_id = b.receive(into)
                a.run(Request(SEND, self.near.region(size)))
                b.received(wr_id, e.IBV_WC_LOC_LEN_ERR)
                into.allow_any()
                self.deliver(a, b)

    def test_datagram_longer_than_the_mtu(self):
        mtu = 128 << self.near.context.query_port(1).active_mtu
        a, b = self.pair(UD)
        self.deliver(a, b, mtu)
        b.receive(self.far.region(2 * mtu))
        a.run(Request(SEND, self.near.region(mtu + 1)), e.IBV_WC_LOC_LEN_ERR)
        a.expect_state(SQE)


class Opcodes(Rig):
    def illegal(self, qp_type, opcodes):
        local, target = self.near.region(8), self.far.region(8)
        for opcode in opcodes:
            with self.subTest(opcode=opcode):
                a, b = self.pair(qp_type)
                b.receive(self.far.region(100))
                a.run(Request(opcode, local, target), e.IBV_WC_LOC_QP_OP_ERR)
                a.expect_state(SQE)

    def test_rdma_on_ud(self):
        self.illegal(UD, (WRITE, WRITE_IMM, READ, SEND_INV, LOCAL_INV))

    def test_atomics_on_ud(self):
        self.illegal(UD, (CMP_SWAP, FETCH_ADD))

    def test_on_uc(self):
        self.illegal(UC, (READ, CMP_SWAP, FETCH_ADD, SEND_INV))


class Aftermath(Rig):
    def fail_in_the_middle(self, bad, status):
        """What came before succeeds, and what comes after is flushed, signaled or not."""
        a, b = self.pair()
        source, target = self.near.region(5000), self.far.region(5000)
        before = Request(WRITE, source, target)
        after = [Request(WRITE, source, self.far.region(5000), flags=flags)
                 for flags in (0, e.IBV_SEND_SIGNALED)]
        wr_id = a.receive()
        a.post(before, bad, *after)
        a.sent(before)
        a.sent(bad, status)
        for request in after:
            a.sent(request, FLUSHED)
        a.received(wr_id, FLUSHED)
        expect_bytes(target, source.data)
        return b

    def test_local_error(self):
        bad = Request(SEND, self.near.region(8).keyed(0xDEAD_BE00), flags=0)
        self.assertEqual(self.fail_in_the_middle(bad, e.IBV_WC_LOC_PROT_ERR).state, RTS)

    def test_remote_error(self):
        bad = Request(WRITE, self.near.region(8), self.far.region(8).keyed(0xDEAD_BE00), flags=0)
        b = self.fail_in_the_middle(bad, e.IBV_WC_REM_ACCESS_ERR)
        self.far.expect_events(e.IBV_EVENT_QP_ACCESS_ERR)
        b.received(b.receive(), FLUSHED)

    def test_read_before_a_remote_error_completes(self):
        a, _ = self.pair()
        read = Request(READ, self.near.region(100000), self.far.region(100000))
        bad = Request(READ, self.near.region(8), self.far.region(8).keyed(0xDEAD_BE00))
        a.post(read, bad)
        a.sent(read)
        a.sent(bad, e.IBV_WC_REM_ACCESS_ERR)
        self.far.expect_events(e.IBV_EVENT_QP_ACCESS_ERR)
        expect_bytes(read.local, read.remote.data)

    def test_entering_the_error_state_flushes(self):
        for qp_type in (RC, UC, UD):
            with self.subTest(TYPE_NAMES[qp_type]):
                a, _ = self.pair(qp_type)
                a.move(e.IBV_QPS_SQD)
                requests = [Request(SEND, flags=e.IBV_SEND_SIGNALED * (n % 2)) for n in range(5)]
                a.post(*requests)
                wr_ids = [a.receive() for _ in range(5)]
                a.move(ERR)
                for request, wr_id in zip(requests, wr_ids, strict=True):
                    a.sent(request, FLUSHED)
                    a.received(wr_id, FLUSHED)

    def test_posting_in_the_error_state_flushes(self):
        for qp_type in (RC, UC, UD):
            for builders in (False, True):
                with self.subTest(TYPE_NAMES[qp_type], builders=builders):
                    a, _ = self.pair(qp_type, near={"builders": builders, "depth": 3})
                    a.move(ERR)
                    for _ in range(5):
                        a.received(a.receive(), FLUSHED)
                        a.run(Request(SEND, flags=0), FLUSHED)

    def test_receive_posted_long_after_the_error(self):
        a, _ = self.pair()
        a.run(Request(SEND, self.near.region(8).keyed(0xDEAD_BE00)), e.IBV_WC_LOC_PROT_ERR)
        a.expect_idle(1)
        a.received(a.receive(), FLUSHED)

    def test_posting_to_a_qp_that_failed_in_rtr(self):
        a, b = self.endpoint(self.near), self.endpoint(self.far)
        a.connect(b)
        b.connect(a, (e.IBV_QPS_INIT, e.IBV_QPS_RTR))
        self.deliver(a, b)
        self.far.expect_events(e.IBV_EVENT_COMM_EST)
        a.run(Request(WRITE, self.near.region(8), self.far.region(8).keyed(0xDEAD_BE00)),
              e.IBV_WC_REM_ACCESS_ERR)
        self.far.expect_events(e.IBV_EVENT_QP_ACCESS_ERR)
        b.run(Request(SEND), FLUSHED)
        b.received(b.receive(), FLUSHED)
