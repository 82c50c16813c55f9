# SPDX-License-Identifier: GPL-2.0
"""Compare-and-swap, fetch-and-add, atomic write and flush."""

import struct

import pyverbs.enums as e

from .endpoint import ERR
from .memory import FULL_ACCESS, REMOTE_ACCESS, announce, expect_bytes
from .requests import ATOMIC_WRITE, CMP_SWAP, FETCH_ADD, FLUSH, WRITE, Request
from .rig import Rig

OLD, NEW = 0x0123_4567_89AB_CDEF, 0xFEDC_BA98_7654_3210
FLUSH_ACCESS = e.IBV_ACCESS_FLUSH_GLOBAL | e.IBV_ACCESS_FLUSH_PERSISTENT


def word(value):
    return struct.pack("=Q", value % (1 << 64))


class PostSend(Rig):
    def counter(self, value):
        target = self.far.region(24).at(8, 8)
        target.store(word(value))
        return target

    def atomic(self, opcode, after, **operands):
        a, _ = self.pair()
        # Only the target has to be aligned.
        target, result = self.counter(OLD), self.near.region(9).at(1, 8)
        self.assertEqual(a.run(Request(opcode, result, target, **operands)).byte_len, 8)
        expect_bytes(result, word(OLD))
        expect_bytes(target, word(after))

    def test_compare_and_swap_that_matches(self):
        self.atomic(CMP_SWAP, NEW, compare_add=OLD, swap=NEW)

    def test_compare_and_swap_that_differs(self):
        for bit in (0, 63):
            self.atomic(CMP_SWAP, OLD, compare_add=OLD ^ 1 << bit, swap=NEW)

    def test_fetch_and_add_carries_and_wraps(self):
        for add in (0, 0x8000_0000, (1 << 64) - 1):
            self.atomic(FETCH_ADD, OLD + add, compare_add=add)

    def test_each_add_happens_once(self):
        """From two QPs, more than may be outstanding, across the wrap of the PSN."""
        psn = (1 << 24) - 5
        senders = [self.pair(sq_psn=psn, rq_psn=psn)[0] for _ in range(2)]
        target, results = self.counter(0), [self.near.region(8 * 12) for _ in senders]
        batches = [[Request(FETCH_ADD, result.at(8 * n, 8), target, compare_add=1)
                    for n in range(12)] for result in results]
        for sender, batch in zip(senders, batches, strict=True):
            sender.post(*batch)
        seen = []
        for sender, batch, result in zip(senders, batches, results, strict=True):
            for request in batch:
                sender.sent(request)
            values = list(struct.unpack("=12Q", result.actual))
            self.assertEqual(values, sorted(values))
            seen += values
            result.allow_any()
        self.assertEqual(sorted(seen), list(range(24)))
        expect_bytes(target, word(24))

    def test_fence_waits_for_atomic(self):
        a, _ = self.pair()
        target, relay, copy = self.counter(OLD), self.near.region(8), self.far.region(8)
        write = Request(WRITE, relay, copy, flags=e.IBV_SEND_SIGNALED | e.IBV_SEND_FENCE)
        a.post(Request(FETCH_ADD, relay, target, compare_add=0, flags=0), write)
        a.sent(write)
        expect_bytes([relay, copy], word(OLD) * 2)

    def misaligned(self, opcode):
        for offset in (1, 4):
            with self.subTest(offset=offset):
                a, b = self.pair()
                target = self.far.region(16).at(offset, 8)
                a.run(Request(opcode, self.near.region(8), target, compare_add=1),
                      e.IBV_WC_REM_INV_REQ_ERR)
                self.far.expect_events(e.IBV_EVENT_QP_REQ_ERR)
                a.expect_state(ERR)
                b.expect_state(ERR)

    def test_misaligned_compare_and_swap(self):
        self.misaligned(CMP_SWAP)

    def test_misaligned_fetch_and_add(self):
        self.misaligned(FETCH_ADD)

    def test_misaligned_atomic_write(self):
        self.misaligned(ATOMIC_WRITE)

    def test_atomic_write(self):
        a, _ = self.pair(near={"inline": 0})
        source, target = self.near.region(8), self.counter(OLD)
        a.run(Request(ATOMIC_WRITE, source, target))
        expect_bytes(target, source.data)

    def test_atomic_write_needs_the_right_to_write(self):
        a, _ = self.pair()
        target = self.far.region(8, FULL_ACCESS & ~e.IBV_ACCESS_REMOTE_WRITE)
        a.run(Request(ATOMIC_WRITE, self.near.region(8), target), e.IBV_WC_REM_ACCESS_ERR)
        self.far.expect_events(e.IBV_EVENT_QP_ACCESS_ERR)


class Builders(PostSend):
    builders = True

    def test_result_needs_eight_bytes(self):
        a, _ = self.pair()
        a.run(Request(FETCH_ADD, self.near.region(7), self.counter(OLD), compare_add=1),
              e.IBV_WC_LOC_LEN_ERR)


class Flush(Rig):
    """struct ibv_send_wr can't express a flush."""

    builders = True

    def setUp(self):
        super().setUp()
        self.a, self.b = self.pair(qp_access_flags=REMOTE_ACCESS | FLUSH_ACCESS)
        self.target = self.far.region(5000, FULL_ACCESS | e.IBV_ACCESS_FLUSH_GLOBAL)

    def expect_refusal(self, request):
        self.a.run(request, e.IBV_WC_REM_ACCESS_ERR)
        self.far.expect_events(e.IBV_EVENT_QP_ACCESS_ERR)

    def test_completes_after_earlier_writes(self):
        for level in (e.IBV_FLUSH_RANGE, e.IBV_FLUSH_MR):
            with self.subTest(level=level):
                source = self.near.region(5000)
                flush = Request(FLUSH, remote=self.target, flush_level=level)
                self.a.post(Request(WRITE, source, self.target, flags=0), flush)
                self.a.sent(flush)
                expect_bytes(self.target, source.data)

    def test_commit_of_a_log_record(self):
        record, valid = self.near.region(4000), self.near.region(8)
        commit = Request(ATOMIC_WRITE, valid, self.target.at(4000, 8))
        self.a.post(Request(WRITE, record, self.target, flags=0),
                    Request(FLUSH, remote=self.target.at(0, 4000), flags=0), commit)
        self.a.sent(commit)
        announce(self.target, record.data)
        expect_bytes(commit.remote, valid.data)

    def test_range_past_the_region(self):
        self.expect_refusal(Request(FLUSH, remote=self.target.at(1, 5000)))

    def test_data_setter_leaves_the_range_alone(self):
        """ibv_wr_post(3) allows one after a flush."""
        self.expect_refusal(Request(FLUSH, self.near.region(1), self.target.at(1, 5000)))

    def test_region_without_the_right(self):
        self.expect_refusal(Request(FLUSH, remote=self.far.region(64)))

    def test_persistence_without_that_right(self):
        self.expect_refusal(Request(FLUSH, remote=self.target, flush_type=e.IBV_FLUSH_PERSISTENT))
