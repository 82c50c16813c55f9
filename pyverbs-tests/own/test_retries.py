# SPDX-License-Identifier: GPL-2.0
"""A peer that is absent, late or not ready."""

import time

import pyverbs.enums as e

from .endpoint import ERR, INIT, MTU, RESET, RTR, RTS, UC, UD
from .memory import expect_bytes
from .requests import FETCH_ADD, READ, SEND, WRITE, WRITE_IMM, Request
from .rig import Rig

# The codes for a timeout and for an RNR timer, and what they stand for in seconds.
TIMEOUT, TIMEOUT_SECONDS = 12, 4.096e-6 * 2 ** 12
RNR_TIMER, RNR_SECONDS = 22, 0.02048


class Timeouts(Rig):
    def expect_retries_to_run_out(self, a, request, retries):
        later = Request(SEND)
        start = time.monotonic()
        a.post(request, later)
        a.sent(request, e.IBV_WC_RETRY_EXC_ERR)
        self.assertGreaterEqual(time.monotonic() - start, (retries + 1) * TIMEOUT_SECONDS)
        a.sent(later, e.IBV_WC_WR_FLUSH_ERR)
        a.expect_state(ERR)

    def test_peer_destroyed(self):
        for opcode, size in ((WRITE, 8), (WRITE, 200 * MTU), (SEND, 8), (READ, 8), (FETCH_ADD, 8)):
            with self.subTest(opcode=opcode, size=size):
                a, b = self.pair(timeout=TIMEOUT, retry_cnt=7)
                b.qp.close()
                request = Request(opcode, self.near.region(size), self.far.region(size))
                self.expect_retries_to_run_out(a, request, 7)

    def test_peer_not_listening(self):
        for states in ([ERR], [RESET], [RESET, INIT]):
            with self.subTest(states=states):
                a, b = self.pair(timeout=TIMEOUT, retry_cnt=7)
                b.move(states[0])
                b.connect(a, states[1:])
                request = Request(WRITE, self.near.region(8), self.far.region(8))
                self.expect_retries_to_run_out(a, request, 7)

    def test_fewer_retries(self):
        for retries in (0, 1, 3):
            with self.subTest(retries=retries):
                a, b = self.pair(timeout=TIMEOUT, retry_cnt=retries)
                b.qp.close()
                self.expect_retries_to_run_out(a, Request(SEND), retries)

    def test_timeout_0_waits_for_ever(self):
        a, b = self.pair(timeout=0, retry_cnt=0)
        b.qp.close()
        request = Request(SEND)
        a.post(request)
        a.expect_idle(0.3)
        a.move(ERR)
        a.sent(request, e.IBV_WC_WR_FLUSH_ERR)

    def test_late_peer_is_reached_by_a_retry(self):
        a, b = self.endpoint(self.near), self.endpoint(self.far)
        a.connect(b, timeout=17)
        b.connect(a, [INIT])
        write = Request(WRITE, self.near.region(5000), self.far.region(5000))
        read = Request(READ, self.near.region(5000), self.far.region(5000))
        a.post(write, read)
        a.expect_idle()
        b.connect(a, [RTR])
        a.sent(write)
        a.sent(read)
        self.far.expect_events(e.IBV_EVENT_COMM_EST)
        expect_bytes(write.remote, write.local.data)
        expect_bytes(read.local, read.remote.data)

    def test_request_from_the_future_is_not_executed(self):
        a, b = self.endpoint(self.near), self.endpoint(self.far)
        a.connect(b, sq_psn=1000, timeout=TIMEOUT, retry_cnt=2)
        b.connect(a, rq_psn=900)
        a.run(Request(WRITE, self.near.region(8), self.far.region(8)), e.IBV_WC_RETRY_EXC_ERR)

    def test_unreliable_sends_need_no_peer(self):
        for qp_type in (UC, UD):
            with self.subTest(qp_type=qp_type):
                a, b = self.pair(qp_type)
                b.qp.close()
                a.run(Request(SEND, self.near.region(100)))
                self.assertEqual(a.state, RTS)


class ReceiverNotReady(Rig):
    def test_rnr_retry_7_is_for_ever(self):
        """It outlasts 7 retries many times over, and uses up none of retry_cnt."""
        a, b = self.pair(min_rnr_timer=18, rnr_retry=7, retry_cnt=0)
        for size in (5, 3 * MTU + 1):
            with self.subTest(size=size):
                request, into = Request(SEND, self.near.region(size)), self.far.region(size)
                a.post(request)
                a.expect_idle(0.2)
                wr_id = b.receive(into)
                a.sent(request)
                self.expect_message(b, wr_id, into, request.local.data)

    def test_later_requests_wait(self):
        a, b = self.pair()
        send, write = Request(SEND), Request(WRITE, self.near.region(8), self.far.region(8))
        a.post(send, write)
        a.expect_idle()
        write.remote.memory.check()
        b.received(b.receive())
        a.sent(send)
        a.sent(write)
        expect_bytes(write.remote, write.local.data)

    def test_write_with_immediate_waits(self):
        a, b = self.pair()
        for size in (5, 3 * MTU + 1):
            with self.subTest(size=size):
                request = Request(WRITE_IMM, self.near.region(size), self.far.region(size))
                a.post(request)
                a.expect_idle()
                b.received(b.receive(), opcode=e.IBV_WC_RECV_RDMA_WITH_IMM, byte_len=size)
                a.sent(request)
                expect_bytes(request.remote, request.local.data)

    def test_retries_run_out(self):
        for retries in (0, 1, 6):
            with self.subTest(retries=retries):
                a, b = self.endpoint(self.near), self.endpoint(self.far)
                # The timer that counts is the responder's.
                a.connect(b, rnr_retry=retries, min_rnr_timer=1)
                b.connect(a, min_rnr_timer=RNR_TIMER)
                request, later, start = Request(SEND), Request(SEND), time.monotonic()
                a.post(request, later)
                a.sent(request, e.IBV_WC_RNR_RETRY_EXC_ERR)
                self.assertGreaterEqual(time.monotonic() - start, retries * RNR_SECONDS)
                a.sent(later, e.IBV_WC_WR_FLUSH_ERR)
                a.expect_state(ERR)
                self.assertEqual(b.state, RTS)

    def test_unreliable_send_is_dropped(self):
        for qp_type, size in ((UC, 3 * MTU), (UD, 8)):
            with self.subTest(qp_type=qp_type):
                a, b = self.pair(qp_type)
                a.run(Request(SEND, self.near.region(size)))
                b.expect_idle(0.2)
                self.deliver(a, b)
