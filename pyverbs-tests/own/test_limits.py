# SPDX-License-Identifier: GPL-2.0
"""The advertised limits that are cheap to reach. The limits suite has the others."""

import errno
from dataclasses import replace

import pyverbs.enums as e
from pyverbs.cq import CQ
from pyverbs.mr import MR
from pyverbs.qp import QP, QPCap, QPInitAttr

from .endpoint import ERR, RC
from .memory import expect_bytes, gathered
from .requests import INLINE, READ, SEND, WRITE, Request
from .rig import Rig

TOO_MUCH = errno.EINVAL, errno.ENOMEM


class Limits(Rig):
    def setUp(self):
        super().setUp()
        self.limits = self.near.context.query_device()

    def create_qp(self, **caps):
        cq = self.near.keep(CQ(self.near.context, 1))
        return QP(self.near.pd, QPInitAttr(RC, scq=cq, rcq=cq, cap=QPCap(**caps)))

    def test_enough_for_real_programs(self):
        least = {"max_qp": 65536, "max_mr": 1_000_000, "max_cqe": 4_000_000, "max_qp_wr": 16384,
                 "max_srq_wr": 16384, "max_sge": 32, "max_sge_rd": 32, "max_srq_sge": 32}
        for name, value in least.items():
            self.assertGreaterEqual(getattr(self.limits, name), value, name)
        self.assertEqual(self.near.context.query_port(1).max_msg_sz, 1 << 31)

    def test_one_more_is_refused(self):
        limits = self.limits
        for name, most in (("max_send_wr", limits.max_qp_wr), ("max_recv_wr", limits.max_qp_wr),
                           ("max_send_sge", limits.max_sge), ("max_recv_sge", limits.max_sge)):
            for value in (most + 1, 0xFFFF_FFFF):
                with self.subTest(name, value=value), self.refused(*TOO_MUCH):
                    self.create_qp(**{name: value})
        with self.refused(*TOO_MUCH):
            self.create_qp(max_inline_data=0xFFFF_FFFF)
        for size in (0, limits.max_cqe + 1):
            with self.subTest(cqe=size), self.refused(*TOO_MUCH):
                CQ(self.near.context, size)
        with self.refused(*TOO_MUCH):
            CQ(self.near.context, 1, comp_vector=self.near.context.num_comp_vectors)
        with self.refused(*TOO_MUCH):
            self.near.srq(depth=limits.max_srq_wr + 1)
        with self.refused(*TOO_MUCH):
            self.near.srq(sges=limits.max_srq_sge + 1)

    def test_returned_caps_can_be_asked_for(self):
        """A program may size its next QP by what the last one got."""
        a = self.endpoint(self.near, depth=self.limits.max_qp_wr, sges=1, inline=0)
        self.assertEqual((a.cap.max_send_wr, a.cap.max_recv_wr), (self.limits.max_qp_wr,) * 2)
        a = self.endpoint(self.near, sges=self.limits.max_sge)
        self.assertEqual((a.cap.max_send_sge, a.cap.max_recv_sge), (self.limits.max_sge,) * 2)
        self.endpoint(self.near, inline=a.cap.max_inline_data)

    def test_most_sges(self):
        a, b = self.pair(near={"sges": self.limits.max_sge}, far={"sges": self.limits.max_sge})
        lengths = range(1, self.limits.max_sge + 1)
        source, into = self.near.pieces(lengths), self.far.pieces(lengths[::-1])
        wr_id = b.receive(into)
        a.run(Request(SEND, source))
        b.received(wr_id, byte_len=sum(lengths))
        expect_bytes(into, gathered(source))

    def test_returned_inline_size_works(self):
        for shape in ({"inline": 1, "sges": 1}, {"inline": 0, "sges": 32}, {"inline": 512}):
            with self.subTest(**shape):
                a, _ = self.pair(near=shape)
                size = a.cap.max_inline_data
                self.assertGreaterEqual(size, shape["inline"])
                requests = [Request(WRITE, self.near.region(size), self.far.region(size),
                                    flags=INLINE) for _ in range(2)]
                a.post(*requests)
                for request in requests:
                    a.sent(request)
                    expect_bytes(request.remote, request.local.data)

    def test_most_outstanding_reads(self):
        most = min(self.limits.max_qp_rd_atom, self.limits.max_qp_init_rd_atom)
        a, _ = self.pair(near={"depth": most}, max_rd_atomic=most, max_dest_rd_atomic=most)
        source, into = self.far.region(3 * most), self.near.region(3 * most)
        requests = [Request(READ, into.at(3 * n, 3), source.at(3 * n, 3)) for n in range(most)]
        a.post(*requests)
        for request in requests:
            a.sent(request)
        expect_bytes(into, source.data)

    def test_message_one_byte_too_long(self):
        """32 SGEs name the same 64 MiB, and the last of them a byte more."""
        size = 1 << 26
        small = self.near.region(0)
        mr = self.near.keep(MR(self.near.pd, size + 1, e.IBV_ACCESS_LOCAL_WRITE))
        piece = replace(small, addr=mr.buf, length=size, lkey=mr.lkey)
        for opcode in (SEND, WRITE, READ):
            with self.subTest(opcode=opcode):
                a, _ = self.pair(near={"sges": 32})
                a.run(Request(opcode, [piece] * 31 + [piece.at(0, size + 1)], self.far.region(8)),
                      e.IBV_WC_LOC_LEN_ERR)
                a.expect_state(ERR)

    def test_lengths_whose_sum_overflows(self):
        a, _ = self.pair()
        source = self.near.region(8)
        a.run(Request(WRITE, [source.at(0, 1 << 31)] * 2 + [source], self.far.region(8)),
              e.IBV_WC_LOC_LEN_ERR)
