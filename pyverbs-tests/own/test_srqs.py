# SPDX-License-Identifier: GPL-2.0
"""Shared receive queues."""

import errno

import pyverbs.enums as e
from pyverbs.srq import SRQ, SrqAttr, SrqInitAttrEx

from .endpoint import ERR, MTU, RC, RESET, TYPE_NAMES, UC, UD
from .memory import expect_bytes, gathered
from .requests import SEND, Request, recv_wr
from .rig import Rig

LAST_WQE = e.IBV_EVENT_QP_LAST_WQE_REACHED
LIMIT = e.IBV_EVENT_SRQ_LIMIT_REACHED


class SharedQueues(Rig):
    def setUp(self):
        super().setUp()
        self.srq = self.far.srq(depth=6)
        self.a, self.b = self.pair(far={"srq": self.srq})

    def post(self, count):
        """Receives with a buffer each, so that it shows if a resize muddles them."""
        room = self.far.region(8 * count)
        spans = [room.at(8 * n, 8) for n in range(count)]
        return [(self.b.receive(span), span) for span in spans]

    def consume(self, receives):
        for wr_id, into in receives:
            source = self.near.region(8)
            self.a.run(Request(SEND, source))
            self.expect_message(self.b, wr_id, into, source.data)

    def test_qps_of_every_type_take_turns(self):
        pairs = [(self.a, self.b)] + [self.pair(each, far={"srq": self.srq}) for each in (UC, UD)]
        receives = [(self.b.receive(into), into) for into in map(self.far.region, [200] * 6)]
        for (a, b), (wr_id, into) in zip(pairs * 2, receives, strict=True):
            with self.subTest(TYPE_NAMES[a.shape.qp_type]):
                source = self.near.region(77)
                a.run(Request(SEND, source))
                self.expect_message(b, wr_id, into, source.data)

    def test_long_messages_at_once_keep_to_their_receives(self):
        pairs = [(self.a, self.b), self.pair(RC, far={"srq": self.srq})]
        receives = {self.b.receive(into): into for into in map(self.far.region, [200 * MTU] * 2)}
        requests = [Request(SEND, self.near.region(200 * MTU)) for _ in pairs]
        for (a, _), request in zip(pairs, requests, strict=True):
            a.post(request)
        for (a, b), request in zip(pairs, requests, strict=True):
            a.sent(request)
            (wc,) = b.recv_cq.poll(2)[1]
            self.assertEqual((wc.status, wc.byte_len), (e.IBV_WC_SUCCESS, 200 * MTU))
            expect_bytes(receives.pop(wc.wr_id), request.local.data)

    def test_extended_creation_and_scatter(self):
        attr = SrqInitAttrEx(max_wr=3, max_sge=32)
        attr.comp_mask = e.IBV_SRQ_INIT_ATTR_PD | e.IBV_SRQ_INIT_ATTR_TYPE
        attr.pd, attr.srq_type = self.far.pd, e.IBV_SRQT_BASIC
        a, b = self.pair(far={"srq": SRQ(self.far.context, attr)})
        into = self.far.pieces([(97 * n) % 301 for n in range(32)])
        source = self.near.region(len(gathered(into)))
        wr_id = b.receive(into)
        a.run(Request(SEND, source))
        b.received(wr_id, byte_len=source.length)
        expect_bytes(into, source.data)

    def test_empty_queue_makes_the_sender_wait(self):
        request = Request(SEND)
        self.a.post(request)
        self.a.expect_idle()
        self.b.received(self.b.receive())
        self.a.sent(request)

    def test_keys_are_checked_against_its_own_pd(self):
        pd = self.far.other_pd()
        a, b = self.pair(far={"srq": self.far.srq(pd=pd)})
        source, into = self.near.region(8), self.far.region(8, pd=pd)
        wr_id = b.receive(into)
        a.run(Request(SEND, source))
        self.expect_message(b, wr_id, into, source.data)

        wr_id = b.receive(self.far.region(8))
        a.run(Request(SEND, source), e.IBV_WC_REM_OP_ERR)
        b.received(wr_id, e.IBV_WC_LOC_PROT_ERR)
        self.far.expect_events(LAST_WQE)

    def test_limit_fires_once_below_it(self):
        for _ in range(2):
            receives = self.post(5)
            self.srq.modify(SrqAttr(srq_limit=3), e.IBV_SRQ_LIMIT)
            self.assertEqual(self.srq.query().srq_limit, 3)
            self.consume(receives[:2])
            self.far.expect_no_event()
            self.consume(receives[2:3])
            self.far.expect_events(LIMIT)
            self.assertEqual(self.srq.query().srq_limit, 0)
            self.consume(receives[3:])
            self.far.expect_no_event()

    def test_limit_above_the_size(self):
        with self.refused(errno.EINVAL):
            self.srq.modify(SrqAttr(srq_limit=self.srq.query().max_wr + 1), e.IBV_SRQ_LIMIT)

    def test_growing_keeps_receives_that_wrap(self):
        size = self.srq.query().max_wr
        self.consume(self.post(size - 2))
        receives = self.post(size)
        with self.refused(errno.ENOMEM):
            self.b.receive()
        self.srq.modify(SrqAttr(max_wr=size + 5), e.IBV_SRQ_MAX_WR)
        self.assertGreaterEqual(self.srq.query().max_wr, size + 5)
        self.consume(receives + self.post(5))

    def test_shrinking_keeps_receives(self):
        self.srq.modify(SrqAttr(max_wr=500), e.IBV_SRQ_MAX_WR)
        receives = self.post(3)
        self.srq.modify(SrqAttr(max_wr=3, srq_limit=2), e.IBV_SRQ_MAX_WR | e.IBV_SRQ_LIMIT)
        self.assertIn(self.srq.query().max_wr, range(3, 500))
        self.consume(receives)
        self.far.expect_events(LIMIT)

    def test_refused_resize_changes_nothing(self):
        size, receives = self.srq.query().max_wr, self.post(5)
        for bad in (4, 0, self.far.context.query_device().max_srq_wr + 1):
            with self.subTest(bad), self.refused(errno.EINVAL):
                self.srq.modify(SrqAttr(max_wr=bad), e.IBV_SRQ_MAX_WR)
        self.assertEqual(self.srq.query().max_wr, size)
        self.consume(receives + self.post(1))

    def test_failed_qp_raises_last_wqe_and_leaves_the_receives(self):
        receives = self.post(2)
        for qp_type in (RC, UC, UD):
            with self.subTest(TYPE_NAMES[qp_type]):
                a, b = self.pair(qp_type, far={"srq": self.srq})
                for _ in range(2):
                    b.move(ERR)
                    self.far.expect_events(LAST_WQE)
                    b.move(RESET)
                    b.connect(a)
        self.consume(receives)

    def test_qp_refuses_receives_of_its_own(self):
        with self.refused(errno.EINVAL):
            self.b.qp.post_recv(recv_wr(()))
