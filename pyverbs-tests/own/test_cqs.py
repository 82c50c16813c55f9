# SPDX-License-Identifier: GPL-2.0
"""Completion queues: notification, resizing, overrun and the extended calls."""

import errno
import socket

import pyverbs.enums as e
from pyverbs.cq import CQ, CQEX, CqInitAttrEx, PollCqAttr

from .endpoint import ERR, GRH, RC, TYPE_NAMES, UC, UD, expect_empty, next_completion
from .host import Channel, eventually
from .memory import expect_bytes
from .requests import SEND, SEND_IMM, WRITE, WRITE_IMM, Request
from .rig import Rig

SOLICITED = e.IBV_SEND_SIGNALED | e.IBV_SEND_SOLICITED
FLUSHED = e.IBV_WC_WR_FLUSH_ERR


class Notification(Rig):
    def watched_pair(self, qp_type=RC):
        """Both of the second QP's queues complete into the channel's CQ."""
        channel = Channel(self.far.context)
        return channel, *self.pair(qp_type, far={"send_cq": channel.cq, "recv_cq": channel.cq})

    def test_one_event_for_each_arming(self):
        channel, a, b = self.watched_pair()
        self.deliver(a, b)
        channel.expect_no_event()
        for sender, receiver in ((a, b), (b, a)):
            channel.cq.req_notify()
            channel.cq.req_notify()
            channel.expect_no_event()
            self.deliver(sender, receiver)
            channel.expect_event()
            self.deliver(sender, receiver)
            channel.expect_no_event()

    def test_completion_is_there_when_the_event_is(self):
        channel, a, b = self.watched_pair()
        for _ in range(20):
            wr_id, request = b.receive(), Request(SEND)
            channel.cq.req_notify()
            a.post(request)
            channel.expect_event()
            self.assertEqual([wc.wr_id for wc in channel.cq.poll(2)[1]], [wr_id])
            a.sent(request)

    def test_solicited_only(self):
        for qp_type, size in ((RC, 5000), (UC, 5000), (UD, 5)):
            with self.subTest(TYPE_NAMES[qp_type]):
                channel, a, b = self.watched_pair(qp_type)
                channel.cq.req_notify(solicited_only=True)
                self.deliver(a, b)
                self.deliver(b, a)
                channel.expect_no_event()
                source, into = self.near.region(size), self.far.region(b.headroom + size)
                wr_id = b.receive(into)
                a.run(Request(SEND, source, flags=SOLICITED))
                channel.expect_event()
                self.expect_message(b, wr_id, into, source.data)

    def test_solicited_write_with_immediate(self):
        channel, a, b = self.watched_pair()
        channel.cq.req_notify(solicited_only=True)
        wr_id = b.receive()
        a.run(Request(WRITE_IMM, (), self.far.region(0), flags=SOLICITED))
        channel.expect_event()
        b.received(wr_id, opcode=e.IBV_WC_RECV_RDMA_WITH_IMM)

    def test_arming_for_all_outranks_solicited(self):
        channel, a, b = self.watched_pair()
        for order in ((False, True), (True, False)):
            for solicited_only in order:
                channel.cq.req_notify(solicited_only)
            self.deliver(a, b)
            channel.expect_event()

    def test_errors_count_as_solicited(self):
        channel, _, b = self.watched_pair()
        channel.cq.req_notify(solicited_only=True)
        b.run(Request(SEND, self.far.region(8).keyed(0)), e.IBV_WC_LOC_PROT_ERR)
        channel.expect_event()
        channel.cq.req_notify(solicited_only=True)
        wr_id = b.receive()
        channel.expect_event()
        b.received(wr_id, FLUSHED)


class Capacity(Rig):
    def setUp(self):
        super().setUp()
        self.cq = CQ(self.far.context, 6)
        self.a, self.b = self.pair(far={"recv_cq": self.cq})

    def add(self, count):
        """An RC send completes only once its receive has."""
        wr_ids = []
        for _ in range(count):
            wr_ids.append(self.b.receive())
            self.a.run(Request(SEND))
        return wr_ids

    def take(self, wr_ids):
        for wr_id in wr_ids:
            self.b.received(wr_id)
        expect_empty(self.cq)

    def test_holds_as_many_as_it_says(self):
        self.assertGreaterEqual(self.cq.cqe, 6)
        for _ in range(2):
            self.take(self.add(self.cq.cqe))

    def test_growing_keeps_entries_that_wrap(self):
        self.take(self.add(self.cq.cqe - 2))
        wr_ids = self.add(self.cq.cqe)
        self.cq.resize(20)
        self.assertGreaterEqual(self.cq.cqe, 20)
        self.take(wr_ids + self.add(self.cq.cqe - len(wr_ids)))

    def test_shrinking_keeps_entries(self):
        self.cq.resize(1000)
        self.take(self.add(9))
        wr_ids = self.add(3)
        self.cq.resize(3)
        self.assertIn(self.cq.cqe, range(3, 1000))
        self.take(wr_ids)
        self.take(self.add(3))

    def test_refused_resize_changes_nothing(self):
        size, wr_ids = self.cq.cqe, self.add(5)
        for bad in (4, 0, -1, self.far.context.query_device().max_cqe + 1):
            with self.subTest(bad), self.refused(errno.EINVAL):
                self.cq.resize(bad)
        self.assertEqual(self.cq.cqe, size)
        self.take(wr_ids + self.add(1))

    def test_resize_keeps_the_arming(self):
        channel = Channel(self.far.context)
        a, b = self.pair(far={"recv_cq": channel.cq})
        channel.cq.req_notify()
        channel.cq.resize(100)
        self.deliver(a, b)
        channel.expect_event()

    def test_overrun_by_receives(self):
        wr_ids = self.add(self.cq.cqe)
        self.b.receive()
        self.a.post(Request(SEND))
        self.far.expect_events(e.IBV_EVENT_CQ_ERR, e.IBV_EVENT_QP_FATAL)
        self.b.expect_state(ERR)
        self.take(wr_ids)
        # Whether the last message was acknowledged is left open.
        self.a.move(ERR)
        next_completion(self.a.send_cq)

    def test_overrun_by_sends(self):
        cq = CQ(self.near.context, 2)
        a, _ = self.pair(near={"send_cq": cq})
        requests = [Request(WRITE, (), self.far.region(0)) for _ in range(cq.cqe + 3)]
        a.post(*requests)
        self.near.expect_events(e.IBV_EVENT_CQ_ERR, e.IBV_EVENT_QP_FATAL)
        a.expect_state(ERR)
        self.near.expect_no_event()
        for request in requests[:cq.cqe]:
            a.sent(request)
        self.deliver(self.a, self.b)


class Extended(Rig):
    def extended_pair(self, qp_type):
        cq = CQEX(self.far.context, CqInitAttrEx(cqe=16, wc_flags=e.IBV_WC_STANDARD_FLAGS))
        a, b = self.pair(qp_type, far={"recv_cq": cq})
        # pyverbs can't poll such a CQ in the plain way.
        self.endpoints.remove(b)
        return cq, a, b

    def start_poll(self, cq):
        self.assertTrue(eventually(lambda: cq.start_poll(PollCqAttr()) == 0), "no completion came")

    def test_every_field(self):
        cq, a, b = self.extended_pair(UD)
        source, into = self.near.region(33), self.far.region(GRH + 33)
        wr_id = b.receive(into)
        a.run(Request(SEND_IMM, source, imm=0x01020304))
        self.start_poll(cq)
        got = (cq.wr_id, cq.status, cq.read_opcode(), cq.read_byte_len(), cq.read_imm_data(),
               cq.read_qp_num(), cq.read_src_qp(), cq.read_wc_flags(), cq.read_vendor_err(),
               cq.read_slid(), cq.read_dlid_path_bits(), cq.read_sl())
        cq.end_poll()
        self.assertEqual(got, (wr_id, e.IBV_WC_SUCCESS, e.IBV_WC_RECV, GRH + 33,
                               socket.htonl(0x01020304), b.qpn, a.qpn,
                               e.IBV_WC_GRH | e.IBV_WC_WITH_IMM, 0, 0, 0, 2))
        into.at(0, GRH).allow_any()
        expect_bytes(into.at(GRH, 33), source.data)

    def test_each_entry_is_seen_once(self):
        cq, a, b = self.extended_pair(RC)
        self.assertEqual(cq.start_poll(PollCqAttr()), errno.ENOENT)
        wr_ids = [b.receive() for _ in range(5)]
        for _ in wr_ids:
            a.run(Request(SEND))
        seen = []
        for more in (0, 3):
            self.start_poll(cq)
            seen.append(cq.wr_id)
            for _ in range(more):
                seen.append(cq.poll_next() or cq.wr_id)
            last = cq.poll_next() if more else errno.ENOENT
            cq.end_poll()
        self.assertEqual((seen, last), (wr_ids, errno.ENOENT))
        self.assertEqual(cq.start_poll(PollCqAttr()), errno.ENOENT)

    def test_error_status(self):
        cq, _, b = self.extended_pair(RC)
        wr_id = b.receive()
        b.move(ERR)
        self.start_poll(cq)
        got = cq.wr_id, cq.status, cq.read_qp_num()
        cq.end_poll()
        self.assertEqual(got, (wr_id, FLUSHED, b.qpn))

    def test_fields_that_we_lack_are_refused(self):
        for flag in (e.IBV_WC_EX_WITH_CVLAN, e.IBV_WC_EX_WITH_FLOW_TAG):
            with self.subTest(flag), self.refused(errno.EOPNOTSUPP):
                CQEX(self.far.context, CqInitAttrEx(wc_flags=flag))
