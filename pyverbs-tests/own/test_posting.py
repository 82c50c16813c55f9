# SPDX-License-Identifier: GPL-2.0
"""What a post refuses at once, and what becomes of the rest of its list or batch."""

import errno
from dataclasses import replace

import pyverbs.enums as e
from pyverbs.qp import QPCap, QPEx, QPInitAttrEx

from .endpoint import ERR, INIT, RC, RTR, RTS, SQD, UC, UD
from .memory import expect_bytes
from .requests import INLINE, READ, SEND, WRITE, Request, chain, recv_wr
from .rig import Rig

FLUSHED = e.IBV_WC_WR_FLUSH_ERR


class SendLists(Rig):
    def setUp(self):
        super().setUp()
        self.a, self.b = self.pair(near={"depth": 5})
        self.target = self.far.region(4096)

    def nothing(self):
        return Request(WRITE, (), self.target)

    def post_refused(self, a, error, before, bad):
        wrs = [request.send_wr() for request in (*before, bad, self.nothing())]
        bad_wr = self.nothing().send_wr()
        with self.refused(error):
            a.qp.post_send(chain(wrs), bad_wr)
        self.assertEqual(bad_wr.wr_id, bad.wr_id)

    def expect_refusal(self, bad):
        """The request before it is posted, and the one after it isn't."""
        before = self.nothing()
        self.post_refused(self.a, errno.EINVAL, [before], bad)
        self.a.sent(before)
        self.a.run(self.nothing())

    def test_full_queue(self):
        self.a.move(SQD)
        fitting = [self.nothing() for _ in range(self.a.cap.max_send_wr)]
        self.post_refused(self.a, errno.ENOMEM, fitting, self.nothing())
        self.a.move(RTS)
        for request in fitting:
            self.a.sent(request)
        self.a.run(self.nothing())

    def test_slot_is_free_once_its_completion_is_seen(self):
        a, _ = self.pair(near={"depth": 1})
        window = [self.nothing() for _ in range(a.cap.max_send_wr)]
        a.post(*window)
        for _ in range(50):
            a.sent(window.pop(0))
            window.append(self.nothing())
            a.post(window[-1])
        for request in window:
            a.sent(request)

    def test_too_many_sges(self):
        self.expect_refusal(Request(WRITE, [self.near.region(1)] * (self.a.cap.max_send_sge + 1),
                                    self.target))

    def test_too_much_inline_data(self):
        source = self.near.region(self.a.cap.max_inline_data)
        self.expect_refusal(Request(WRITE, [source, source.at(0, 1)], self.target, flags=INLINE))

    def test_inline_lengths_whose_sum_overflows(self):
        source = self.near.region(8)
        self.expect_refusal(Request(WRITE, [source, source.at(0, (1 << 32) - 4)], self.target,
                                    flags=INLINE))

    def test_unknown_opcodes(self):
        for opcode in (e.IBV_WR_TSO, 12, e.IBV_WR_FLUSH, 16, 0x20, 0x7FFF_FFFF):
            with self.subTest(opcode=opcode):
                self.expect_refusal(Request(opcode, self.near.region(8), self.target))

    def test_inline_flag_on_a_read_is_ignored(self):
        into = self.near.region(8)
        self.a.run(Request(READ, into, self.target, flags=INLINE))
        expect_bytes(into, self.target.data[:8])

    def test_before_rts(self):
        a = self.endpoint(self.near)
        for state in (INIT, RTR, RTS):
            self.post_refused(a, errno.EINVAL, [], self.nothing())
            a.connect(a, [state])
        self.deliver(a, a)


class ReceiveLists(Rig):
    def post_refused(self, queue, error, before, bad):
        wrs, bad_wr = [*before, bad, recv_wr(())], recv_wr(())
        with self.refused(error):
            queue.post_recv(chain(wrs), bad_wr)
        self.assertEqual(bad_wr.wr_id, bad.wr_id)

    def test_full_queue(self):
        a, _ = self.pair(near={"depth": 5})
        fitting = [recv_wr(()) for _ in range(a.cap.max_recv_wr)]
        self.post_refused(a.qp, errno.ENOMEM, fitting, recv_wr(()))
        a.move(ERR)
        for wr in fitting:
            a.received(wr.wr_id, FLUSHED)

    def test_too_many_sges(self):
        srq = self.far.srq()
        for far in ({}, {"srq": srq}):
            with self.subTest(srq=bool(far)):
                a, b = self.pair(far=far)
                most = srq.query().max_sge if far else b.cap.max_recv_sge
                before = recv_wr(())
                self.post_refused(srq if far else b.qp, errno.EINVAL, [before],
                                  recv_wr([self.far.region(1)] * (most + 1)))
                a.run(Request(SEND))
                b.received(before.wr_id)
                self.deliver(a, b)

    def test_in_reset(self):
        a = self.endpoint(self.near)
        self.post_refused(a.qp, errno.EINVAL, [], recv_wr(()))
        a.connect(a)
        self.deliver(a, a)


class Batches(Rig):
    builders = True

    def setUp(self):
        super().setUp()
        self.a, self.b = self.pair(near={"depth": 5})
        # If this is ever carried out, the changed bytes fail the test.
        self.unwanted = Request(WRITE, self.near.region(8), self.far.region(8))

    def expect_refusal(self, error, *bad):
        with self.refused(error):
            self.a.post(self.unwanted, *bad, self.unwanted)
        self.deliver(self.a, self.b)

    def test_abort(self):
        self.a.qp.wr_start()
        self.unwanted.build(self.a.qp)
        self.a.expect_idle()
        self.a.qp.wr_abort()
        self.deliver(self.a, self.b)

    def test_empty_batch(self):
        self.a.post()
        self.deliver(self.a, self.b)

    def test_more_than_fit(self):
        self.expect_refusal(errno.ENOMEM, *[self.unwanted] * (self.a.cap.max_send_wr - 1))

    def test_too_many_sges(self):
        sges = [self.near.region(1)] * (self.a.cap.max_send_sge + 1)
        self.expect_refusal(errno.EINVAL, replace(self.unwanted, local=sges))

    def test_too_much_inline_data(self):
        source = self.near.region(self.a.cap.max_inline_data + 1)
        for local in (source, [source.at(1, source.length - 1), source.at(0, 1)],
                      [source.at(0, 8), source.at(0, (1 << 64) - 4)]):
            self.expect_refusal(errno.EINVAL, replace(self.unwanted, local=local, flags=INLINE))

    def test_setter_without_a_builder(self):
        self.deliver(self.a, self.b)
        self.a.qp.wr_start()
        self.a.qp.wr_set_sge(self.unwanted.local.sge)
        with self.refused(errno.EINVAL):
            self.a.qp.wr_complete()

    def test_before_rts(self):
        a = self.endpoint(self.near)
        for state in (INIT, RTR, RTS):
            with self.refused(errno.EINVAL):
                a.post(Request(SEND))
            a.connect(a, [state])
        self.deliver(a, a)

    def test_setter_decides_what_is_inline(self):
        """ibv_wr_post(3) has no inline flag: the setter is enough."""
        source, target = self.near.region(20), self.far.region(20)
        request = Request(WRITE, (), target)
        self.a.qp.wr_start()
        request.build(self.a.qp)
        self.a.qp.wr_set_inline_data(source.addr, source.length)
        self.a.qp.wr_complete()
        self.a.sent(request)
        expect_bytes(target, source.data)

    def test_interleaves_with_post_send(self):
        requests = [Request(WRITE, (), self.unwanted.remote) for _ in range(3)]
        self.a.post(requests[0])
        self.a.qp.post_send(requests[1].send_wr())
        self.a.post(requests[2])
        for request in requests:
            self.a.sent(request)

    def test_datagram_without_an_address(self):
        """The slots' earlier requests had one, which must not be used again."""
        a, b = self.pair(UD, near={"depth": 1})
        for _ in range(a.cap.max_send_wr + 1):
            self.deliver(a, b)
        a.address = None
        a.run(Request(SEND), e.IBV_WC_LOC_QP_OP_ERR)

    def test_operations_that_the_type_lacks(self):
        for qp_type, operation in ((RC, e.IBV_QP_EX_WITH_TSO), (RC, 1 << 20),
                                   (UC, e.IBV_QP_EX_WITH_RDMA_READ),
                                   (UD, e.IBV_QP_EX_WITH_RDMA_WRITE)):
            attr = QPInitAttrEx(qp_type, scq=self.a.send_cq, rcq=self.a.recv_cq, cap=QPCap(),
                                pd=self.near.pd, send_ops_flags=operation,
                                comp_mask=e.IBV_QP_INIT_ATTR_PD | e.IBV_QP_INIT_ATTR_SEND_OPS_FLAGS)
            with self.subTest(qp_type=qp_type, operation=operation), self.refused(errno.EOPNOTSUPP):
                QPEx(self.near.context, attr)
