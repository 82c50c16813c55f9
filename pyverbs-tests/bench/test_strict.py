# SPDX-License-Identifier: GPL-2.0
"""Strict mode, and the limits of a smaller adapter."""

import errno
import time

import pyverbs.enums as e
from pyverbs.addr import AH
from pyverbs.cq import CQ
from pyverbs.mr import MR, MW
from pyverbs.pd import PD
from pyverbs.qp import QP, QPCap, QPInitAttr
from pyverbs.srq import SRQ, SrqAttr, SrqInitAttr

from harness import device
from own.endpoint import INIT, RC, RTR
from own.host import eventually
from own.memory import expect_bytes
from own.requests import INLINE, READ, SEND, WRITE, Request, recv_wr

from .explained import ExplainedRig, setting

SETTING = device.DEVICES / device.find().name / "strict"
DEPTHS = "max_qp_wr", "max_srq_wr", "max_cqe"


class Strict(ExplainedRig):
    def setUp(self):
        super().setUp()
        self.enterContext(setting("strict", "late_us=1000"))
        self.reports = self.device.counter("strict_reports")

    def expect_reports(self, count):
        self.assertEqual(self.device.counter("strict_reports") - self.reports, count)
        self.assertEqual(sum(row.count for row in self.rows(kind="strict")), count)

    def test_buffer_is_read_late_and_completion_comes_later(self):
        SETTING.write_text("late_us=200000")
        a, _ = self.pair()
        request = Request(WRITE, self.near.region(8), self.far.region(8))
        start = time.monotonic()
        a.post(request)
        self.assertTrue(eventually(lambda: request.remote.actual == request.local.data))
        self.assertGreaterEqual(time.monotonic() - start, 0.2)
        a.sent(request)
        self.assertGreaterEqual(time.monotonic() - start, 0.4)
        expect_bytes(request.remote, request.local.data)

    def test_correct_program_is_not_reported(self):
        a, b = self.pair(near={"depth": 2})
        ours, theirs = self.near.region(70000), self.far.region(70000)
        for turn in range(5):
            ours.store(bytes([turn]) * ours.length)
            a.post(Request(WRITE, ours, theirs, flags=0))
            self.deliver(a, b)
            expect_bytes(theirs, ours.data)
        theirs.store(bytes(theirs.length))
        a.run(Request(READ, ours, theirs))
        expect_bytes(ours, theirs.data)
        self.expect_reports(0)

    def change_in_flight(self, length, offset, **fields):
        """The SEND can't complete before the receive is posted."""
        a, b = self.pair()
        source, into = self.near.region(length), self.far.region(length)
        request = Request(SEND, source, **fields)
        a.post(request)
        source.at(offset, 1).store(bytes([source.data[offset] ^ 1]))
        wr_id = b.receive(into)
        a.sent(request)
        b.received(wr_id)
        into.allow_any()
        return a, request

    def test_changed_buffer(self):
        for length, offset in ((1, 0), (100000, 32767), (100000, 99999)):
            a, request = self.change_in_flight(length, offset)
            self.expect_row("strict/STRICT", "changed", qp=a.qpn, request=request.wr_id)
        self.expect_reports(3)

    def test_inline_buffer_may_change(self):
        self.change_in_flight(32, 0, flags=INLINE)
        self.expect_reports(0)

    def test_unsignalled_requests_keep_their_slots(self):
        a, b = self.pair(near={"depth": 5})
        for _ in range(5):
            wr_id = b.receive()
            a.post(Request(SEND, flags=0))
            b.received(wr_id)
        with self.refused(errno.ENOMEM):
            a.post(Request(SEND))
        self.expect_row("strict/STRICT", "5", "unsignalled", qp=a.qpn)
        self.expect_reports(1)


class StrictOnTheWire(Strict):
    wire = True


class Depths(ExplainedRig):
    def setUp(self):
        super().setUp()
        self.earlier = self.endpoint(self.near, depth=5)
        self.enterContext(setting("strict", "late_us=1"))

    def test_qp(self):
        a, _ = self.pair(near={"depth": 5})
        self.assertEqual((a.cap.max_send_wr, a.cap.max_recv_wr), (5, 5))
        # The peer has no receive, so each SEND stays.
        for post in (a.receive, lambda: a.post(Request(SEND))):
            for _ in range(5):
                post()
            with self.refused(errno.ENOMEM):
                post()

    def test_srq(self):
        srq = self.near.srq(depth=5)
        self.assertEqual(srq.query().max_wr, 5)
        for _ in range(5):
            srq.post_recv(recv_wr(()))
        with self.refused(errno.ENOMEM):
            srq.post_recv(recv_wr(()))

    def test_cq(self):
        cq = CQ(self.near.context, 5)
        self.assertEqual(cq.cqe, 5)
        a, _ = self.pair(near={"send_cq": cq})
        requests = [Request(WRITE, (), self.far.region(0)) for _ in range(6)]
        a.post(*requests)
        self.near.expect_events(e.IBV_EVENT_CQ_ERR, e.IBV_EVENT_QP_FATAL)
        for request in requests[:5]:
            a.sent(request)

    def test_earlier_queues_are_as_they_were(self):
        self.earlier.connect(self.earlier)
        self.assertEqual(self.earlier.cap.max_recv_wr, 7)
        for _ in range(7):
            self.earlier.receive()


class Limits(ExplainedRig):
    def lower(self, name, value, shown=None):
        self.enterContext(setting("strict", f"{name}={value}"))
        extended, plain = self.near.context.query_device_ex(), self.near.context.query_device()
        for each in [name] if shown is None else shown:
            self.assertEqual(getattr(extended.orig_attr, each), value, each)
            if each not in DEPTHS:
                self.assertEqual(getattr(plain, each), value, each)

    def qp(self, **caps):
        caps = {"max_send_wr": 1, "max_recv_wr": 1, **caps}
        return QP(self.near.pd, QPInitAttr(RC, scq=self.cq, rcq=self.cq, cap=QPCap(**caps)))

    def srq(self, **attr):
        return SRQ(self.near.pd, SrqInitAttr(SrqAttr(**{"max_wr": 1, "max_sge": 1, **attr})))

    def setUp(self):
        super().setUp()
        self.cq = CQ(self.near.context, 1)

    def test_counts(self):
        context, pd = self.near.context, self.near.pd
        for name, existing, create in (
                ("max_pd", 2, lambda: PD(context)), ("max_cq", 1, lambda: CQ(context, 1)),
                ("max_qp", 0, self.qp), ("max_srq", 0, self.srq),
                ("max_mr", 0, lambda: MR(pd, 8, 0)), ("max_mw", 0, lambda: MW(pd, e.IBV_MW_TYPE_1)),
                ("max_ah", 0, lambda: AH(pd, attr=self.near.path()))):
            with self.subTest(name):
                self.lower(name, 4)
                made = [create() for _ in range(4 - existing)]
                with self.refused(errno.ENOMEM):
                    create()
                self.expect_row("create/ENOMEM", name, "4")
                made.pop().close()
                for each in [create(), *made]:
                    each.close()

    def test_sizes(self):
        for name, shown, creations in (
                ("max_qp_wr", None, [lambda n: self.qp(max_send_wr=n),
                                     lambda n: self.qp(max_recv_wr=n)]),
                ("max_srq_wr", None, [lambda n: self.srq(max_wr=n)]),
                ("max_cqe", None, [lambda n: CQ(self.near.context, n)]),
                ("max_sge", ["max_sge", "max_sge_rd", "max_srq_sge"],
                 [lambda n: self.qp(max_send_sge=n), lambda n: self.qp(max_recv_sge=n),
                  lambda n: self.srq(max_sge=n)]),
                ("max_inline", [], [lambda n: self.qp(max_inline_data=n)]),
                ("max_mr_size", None, [lambda n: MR(self.near.pd, n, 0)])):
            for index, create in enumerate(creations):
                with self.subTest(name, index=index):
                    self.lower(name, 20, shown)
                    create(20).close()
                    with self.refused(errno.EINVAL):
                        create(21)
                    self.expect_row("create/EINVAL", name, "20", "21")

    def test_plain_query_shows_depths(self):
        for name in DEPTHS:
            self.lower(name, 20)
            self.assertEqual(getattr(self.near.context.query_device(), name), 20, name)

    def test_returned_caps_are_within_the_limits(self):
        self.enterContext(setting("strict", "max_qp_wr=20 max_cqe=50 max_sge=2 max_inline=10"))
        a = self.endpoint(self.near, depth=17, sges=2, inline=10)
        self.assertLessEqual(max(a.cap.max_send_wr, a.cap.max_recv_wr), 20)
        self.assertEqual((a.cap.max_send_sge, a.cap.max_inline_data, a.send_cq.cqe), (2, 10, 50))

    def test_max_rd_atomic(self):
        self.lower("max_rd_atomic", 2, ["max_qp_rd_atom", "max_qp_init_rd_atom"])
        self.pair(max_rd_atomic=2, max_dest_rd_atomic=2)
        for name, values in (("max_dest_rd_atomic", (2, 3)), ("max_rd_atomic", (3, 2))):
            a = self.endpoint(self.near)
            with self.refused(errno.EINVAL):
                a.connect(a, max_rd_atomic=values[0], max_dest_rd_atomic=values[1])
            self.assertEqual(a.state, INIT if name == "max_dest_rd_atomic" else RTR)
            self.expect_row("modify/EINVAL", name, "3", "2", qp=a.qpn)

    def test_off_restores_them(self):
        before = self.near.context.query_device().max_cqe
        self.lower("max_cqe", 1)
        SETTING.write_text("off")
        self.assertEqual(self.near.context.query_device().max_cqe, before)
        self.assertGreaterEqual(CQ(self.near.context, 100).cqe, 100)

    def test_bad_line_changes_nothing(self):
        self.lower("max_qp", 9)
        for line in ("max_qp=0", "max_sge=33", "late_us=1000001", "max_cq=3 late=1", "max_qp"):
            with self.subTest(line), self.assertRaises(OSError) as caught:
                SETTING.write_text(line)
            self.assertEqual(caught.exception.errno, errno.EINVAL)
        self.assertEqual(SETTING.read_text(), "max_qp=9\n")
