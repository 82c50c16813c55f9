# SPDX-License-Identifier: GPL-2.0
"""SEND, WRITE and READ that succeed, on each type of QP and through both ways of posting."""

import socket

import pyverbs.enums as e

from .endpoint import MTU, RC, UC, UD
from .memory import announce, expect_bytes, gathered
from .requests import INLINE, READ, SEND, SEND_IMM, WRITE, WRITE_IMM, Request
from .rig import Rig

ONE_PACKET = [0, 1, 2, 3, 5, MTU - 1, MTU]
MANY_PACKETS = [MTU + 1, 2 * MTU, 3 * MTU + 7, 65537]

# 32 pieces, some empty, that fit in one packet, and 32 that end on and off packets' edges.
SMALL_PIECES = [(7 * index) % 43 * (index % 5 > 0) for index in range(32)]
LARGE_PIECES = [MTU, 1, MTU - 1, 0, 4097, 3] + [(331 * index) % 1500 for index in range(26)]

IMM = 0x89AB_CDEF
LAST_PSN = (1 << 24) - 1


class Sends:
    """What every type of QP does."""

    sizes = ONE_PACKET
    lists = ([100, 7, 30], SMALL_PIECES)

    def send(self, a, b, request, into, **fields):
        """`request` lands in the spans `into`, of which the first takes any GRH."""
        data = gathered(request.spans)
        grh = self.far.region(b.headroom)
        wr_id = b.receive([grh, *into] if b.headroom else into)
        a.run(request)
        flags = fields.pop("wc_flags", 0) | (e.IBV_WC_GRH if b.headroom else 0)
        b.received(wr_id, byte_len=b.headroom + len(data), wc_flags=flags, **fields)
        grh.allow_any()
        expect_bytes(into, data)

    def test_send_sizes(self):
        a, b = self.pair()
        for size in self.sizes:
            with self.subTest(size=size):
                self.deliver(a, b, size)

    def test_send_into_larger_receive(self):
        a, b = self.pair()
        for size in self.sizes:
            with self.subTest(size=size):
                source = self.near.region(size + 1).at(1, size)
                self.send(a, b, Request(SEND, source), [self.far.region(size + 50).at(3, size + 9)])

    def test_send_with_immediate(self):
        a, b = self.pair()
        for size in (0, 3, self.sizes[-1]):
            with self.subTest(size=size):
                self.send(a, b, Request(SEND_IMM, self.near.region(size), imm=IMM),
                          [self.far.region(size)], wc_flags=e.IBV_WC_WITH_IMM,
                          imm_data=socket.htonl(IMM))

    def test_send_without_sges(self):
        a, b = self.pair()
        self.send(a, b, Request(SEND), [])

    def test_slot_forgets_its_last_request(self):
        a, b = self.pair(near={"depth": 1})
        for request in (Request(SEND, self.near.region(9), flags=INLINE), Request(SEND),
                        Request(SEND, self.near.region(5)), Request(SEND)):
            for _ in range(a.cap.max_send_wr + 1):
                self.send(a, b, request, [self.far.region(9)])

    def test_send_gathers_and_scatters(self):
        a, b = self.pair(near={"sges": 32}, far={"sges": 32})
        for lengths in self.lists:
            with self.subTest(lengths=lengths):
                # One fewer, which leaves room for a GRH.
                scatter = [lengths[-1] + lengths[-2], *lengths[-3::-1]]
                self.send(a, b, Request(SEND, self.near.pieces(lengths)), self.far.pieces(scatter))

    def test_send_inline(self):
        a, b = self.pair(near={"inline": 256})
        for size in (1, 7, 256):
            with self.subTest(size=size):
                source = self.near.region(size).keyed(0xBAD)
                self.send(a, b, Request(SEND, source, flags=INLINE), [self.far.region(size)])

    def test_send_inline_list(self):
        a, b = self.pair(near={"inline": 137})
        self.send(a, b, Request(SEND, self.near.pieces([100, 0, 7, 30]), flags=INLINE),
                  [self.far.region(137)])

    def test_inline_data_is_taken_when_posted(self):
        a, b = self.pair()
        source, into = self.near.region(40), self.far.region(b.headroom + 40)
        wr_id, data, request = b.receive(into), source.data, Request(SEND, source, flags=INLINE)
        a.move(e.IBV_QPS_SQD)
        a.post(request)
        source.store(bytes(40))
        a.move(e.IBV_QPS_RTS)
        a.sent(request)
        self.expect_message(b, wr_id, into, data)

    def test_only_signaled_requests_complete(self):
        a, b = self.pair()
        wr_ids = [b.receive(self.far.region(b.headroom)) for _ in range(5)]
        requests = [Request(SEND, flags=e.IBV_SEND_SIGNALED * (n in (1, 4))) for n in range(5)]
        a.post(*requests)
        a.sent(requests[1])
        a.sent(requests[4])
        for wr_id, region in zip(wr_ids, self.far.regions, strict=True):
            self.expect_message(b, wr_id, region, b"")

    def test_signal_all(self):
        a, b = self.pair(near={"signal_all": True})
        self.send(a, b, Request(SEND, self.near.region(9), flags=0), [self.far.region(9)])

    def test_order_holds_as_the_rings_wrap(self):
        a, b = self.pair(near={"depth": 7}, far={"depth": 7})
        room = b.headroom + 64
        source, into = self.near.region(64), self.far.region(5 * room)
        for turn in range(8):
            requests = [Request(SEND, source.at(turn, 11 * n + turn)) for n in range(5)]
            wr_ids = [b.receive(into.at(n * room, room)) for n in range(5)]
            a.post(*requests)
            for n, request in enumerate(requests):
                a.sent(request)
                b.received(wr_ids[n], byte_len=b.headroom + request.local.length)
                into.at(n * room, b.headroom).allow_any()
                announce(into.at(n * room + b.headroom, 64), request.local.data)
            into.memory.check()

    def test_ipv6(self):
        self.near.ip_version = self.far.ip_version = 6
        a, b = self.pair()
        self.deliver(a, b, self.sizes[-1])
        self.deliver(b, a, 5)

    def test_send_across_psn_wrap(self):
        a, b = self.pair(sq_psn=LAST_PSN - 1, rq_psn=LAST_PSN - 1)
        for size in (1, self.sizes[-1], 3, 4):
            self.deliver(a, b, size)

    def test_qp_connected_to_itself(self):
        a = self.endpoint(self.near)
        a.connect(a)
        self.deliver(a, a, self.sizes[-1])


class Writes(Sends):
    """What RC and UC add."""

    sizes = ONE_PACKET + MANY_PACKETS
    lists = (*Sends.lists, LARGE_PIECES)

    def write(self, a, b, source, flags=e.IBV_SEND_SIGNALED):
        data = gathered(source)
        target = self.far.region(len(data) + 10).at(5, len(data))
        a.run(Request(WRITE, source, target, flags=flags))
        if self.qp_type == UC:
            self.deliver(a, b, 0)
        expect_bytes(target, data)

    def test_write_sizes(self):
        a, b = self.pair()
        for size in self.sizes:
            with self.subTest(size=size):
                self.write(a, b, [self.near.region(size)])

    def test_write_gathers(self):
        a, b = self.pair(near={"sges": 32})
        for lengths in self.lists:
            with self.subTest(lengths=lengths):
                self.write(a, b, self.near.pieces(lengths))

    def test_write_inline(self):
        a, b = self.pair(near={"inline": 300}, path_mtu=e.IBV_MTU_256)
        for size in (1, 256, 300):
            with self.subTest(size=size):
                self.write(a, b, [self.near.region(size).keyed(0xBAD)], INLINE)

    def test_write_with_immediate(self):
        a, b = self.pair()
        for size in (0, 5, MTU, 3 * MTU + 7):
            with self.subTest(size=size):
                source, target = self.near.region(size), self.far.region(size)
                # The receive is used up, but its buffer is neither checked nor touched.
                wr_id = b.receive(self.far.region(1))
                a.run(Request(WRITE_IMM, source, target, imm=IMM))
                b.received(wr_id, opcode=e.IBV_WC_RECV_RDMA_WITH_IMM, byte_len=size,
                           wc_flags=e.IBV_WC_WITH_IMM, imm_data=socket.htonl(IMM))
                expect_bytes(target, source.data)

    def test_write_takes_no_receive(self):
        a, b = self.pair()
        source, target, wr_id = self.near.region(9), self.far.region(9), b.receive()
        a.run(Request(WRITE, source, target))
        a.run(Request(SEND))
        b.received(wr_id, byte_len=0)
        expect_bytes(target, source.data)

    def test_later_write_wins(self):
        a, b = self.pair()
        first, second = self.near.region(40000), self.near.region(3)
        target = self.far.region(40000)
        a.post(Request(WRITE, first, target, flags=0),
               Request(WRITE, second, target.at(39990, 3), flags=0))
        self.deliver(a, b, 0)
        announce(target, first.data)
        expect_bytes(target.at(39990, 3), second.data)

    def test_every_path_mtu(self):
        for mtu in range(e.IBV_MTU_256, self.near.context.query_port(1).active_mtu + 1):
            with self.subTest(mtu=128 << mtu):
                a, b = self.pair(path_mtu=mtu)
                self.deliver(a, b, 2 * (128 << mtu) + 1)
                self.write(a, b, [self.near.region(2 * (128 << mtu))])


class Reads(Writes):
    """What RC adds."""

    sizes = [*Writes.sizes, 300007]

    def read(self, a, into):
        length = sum(span.length for span in into)
        source = self.far.region(length + 10).at(5, length)
        self.assertEqual(a.run(Request(READ, into, source)).byte_len, length)
        expect_bytes(into, source.data)

    def test_read_sizes(self):
        a, _ = self.pair()
        for size in self.sizes:
            with self.subTest(size=size):
                self.read(a, [self.near.region(size)])

    def test_read_scatters(self):
        a, _ = self.pair(near={"sges": 32})
        for lengths in self.lists:
            with self.subTest(lengths=lengths):
                self.read(a, self.near.pieces(lengths))

    def test_more_reads_than_may_be_outstanding(self):
        a, _ = self.pair(max_rd_atomic=2, max_dest_rd_atomic=2)
        source, into = self.far.region(12 * 2500), self.near.region(12 * 2500)
        requests = [Request(READ, into.at(n * 2500, 2500), source.at(n * 2500, 2500))
                    for n in range(12)]
        a.post(*requests)
        for request in requests:
            a.sent(request)
        expect_bytes(into, source.data)

    def test_read_sees_earlier_write(self):
        a, _ = self.pair()
        source, into, target = self.near.region(9001), self.near.region(9001), self.far.region(9001)
        read = Request(READ, into, target)
        a.post(Request(WRITE, source, target, flags=0), read)
        a.sent(read)
        expect_bytes(target, source.data)
        expect_bytes(into, source.data)

    def test_fence_waits_for_read(self):
        a, _ = self.pair()
        for size in (8, 150001):
            with self.subTest(size=size):
                source, target = self.far.region(size), self.far.region(8)
                relay = self.near.region(size)
                write = Request(WRITE, relay.at(size - 8, 8), target,
                                flags=e.IBV_SEND_SIGNALED | e.IBV_SEND_FENCE)
                a.post(Request(READ, relay, source, flags=0), write)
                a.sent(write)
                expect_bytes(relay, source.data)
                expect_bytes(target, source.data[-8:])

    def test_write_and_read_across_psn_wrap(self):
        for before_wrap in (0, 2):
            with self.subTest(before_wrap=before_wrap):
                psn = LAST_PSN - before_wrap
                a, b = self.pair(sq_psn=psn, rq_psn=psn)
                self.write(a, b, [self.near.region(5 * MTU)])
                self.deliver(a, b)
                a, b = self.pair(sq_psn=psn, rq_psn=psn)
                self.read(a, [self.near.region(5 * MTU)])
                self.deliver(a, b)

    def test_both_directions_at_once(self):
        a, b = self.pair()
        jobs = []
        for side, other in ((a, b), (b, a)):
            write = Request(WRITE, side.host.region(200001), other.host.region(200001))
            read = Request(READ, side.host.region(200001), other.host.region(200001))
            jobs.append((side, write, read))
        for side, write, read in jobs:
            side.post(write, read)
        for side, write, read in jobs:
            side.sent(write)
            side.sent(read)
            expect_bytes(write.remote, write.local.data)
            expect_bytes(read.local, read.remote.data)


class UdPostSend(Sends, Rig):
    qp_type = UD


class UdBuilders(UdPostSend):
    builders = True


class UcPostSend(Writes, Rig):
    qp_type = UC


class UcBuilders(UcPostSend):
    builders = True


class RcPostSend(Reads, Rig):
    qp_type = RC


class RcBuilders(RcPostSend):
    builders = True
