# SPDX-License-Identifier: GPL-2.0
"""A bad key costs one request, if both ends of the connection have asked for that."""

import errno
import sys

import pyverbs.enums as e
import softhca

from .endpoint import ERR, RESET, RTS, UC, UD
from .memory import expect_bytes
from .requests import FETCH_ADD, FLUSH, READ, SEND, WRITE, WRITE_IMM, Request
from .tickets import DENIED, EXPIRED, LONG, REVOKED, USED, USES, TicketRig, expect_effect


class Tolerance(TicketRig):
    def expect_up(self, a, b):
        self.assertEqual((a.state, b.state), (RTS, RTS))
        self.deliver(a, b)
        self.deliver(b, a)

    def test_every_operation(self):
        a, b = self.tolerant_pair(near={"builders": True})
        for opcode, length in (*USES, (FLUSH, 8)):
            with self.subTest(opcode=opcode, length=length):
                request = self.request(opcode, self.buffer(length))
                a.run(request, DENIED)
                self.expect_up(a, b)

    def test_every_kind_of_bad_key(self):
        a, b = self.tolerant_pair()
        spent, revoked = self.arm(self.buffer(8)), self.arm(self.buffer(8))
        self.spend(spent)
        revoked.revoke()
        self.expect_ended(revoked, REVOKED)
        expired = self.arm(self.buffer(8), lease_ns=1)
        self.expect_end(expired, EXPIRED)
        region, gone = self.far.region(8), self.far.region(8)
        gone.mr.close()
        for target in (spent.span, revoked.span, expired.span, gone, region.at(1, 8),
                       region.keyed(0), self.far.region(8, pd=self.far.other_pd())):
            a.run(self.request(WRITE, target), DENIED)
        self.expect_up(a, b)

    def test_requests_behind_it_run_in_order(self):
        a, b = self.tolerant_pair()
        good, bad = self.far.region(LONG), self.buffer(LONG)
        into = self.far.region(100)
        wr_id = b.receive(into)
        steps = [(WRITE, good), (WRITE, bad), (READ, good), (READ, bad), (FETCH_ADD, bad.at(0, 8)),
                 (FETCH_ADD, good.at(0, 8)), (WRITE, bad.at(0, 1)), (WRITE, bad.at(0, 1)),
                 (READ, good.at(0, 8)), (READ, bad.at(0, 8))]
        # Without a fence, a READ may see what a later request writes.
        requests = [self.request(opcode, target, flags=e.IBV_SEND_SIGNALED | (
            e.IBV_SEND_FENCE if (opcode, target.memory) == (FETCH_ADD, good.memory) else 0))
            for opcode, target in steps]
        send = Request(SEND, self.near.region(100))
        a.post(*requests, send)
        for request in requests:
            a.sent(request, DENIED if request.remote.memory is bad.memory else e.IBV_WC_SUCCESS)
        a.sent(send)
        self.expect_message(b, wr_id, into, send.local.data)

        written = requests[0].local.data
        expect_bytes(requests[2].local, written)
        expect_bytes(requests[5].local, written[:8])
        total = int.from_bytes(written[:8], sys.byteorder) + requests[5].compare_add
        summed = (total % 2 ** 64).to_bytes(8, sys.byteorder)
        expect_bytes(requests[8].local, summed)
        expect_bytes(good, summed + written[8:])

    def test_unsignaled_request_is_reported(self):
        a, b = self.tolerant_pair()
        a.run(self.request(WRITE, self.buffer(8), flags=0), DENIED)
        self.expect_up(a, b)

    def test_refused_write_takes_no_receive(self):
        a, b = self.tolerant_pair()
        wr_id = b.receive()
        a.run(self.request(WRITE_IMM, self.buffer(8)), DENIED)
        b.expect_idle()
        a.run(Request(SEND))
        b.received(wr_id)

    def test_across_the_end_of_the_psns(self):
        a, b = self.tolerant_pair(rq_psn=2 ** 24 - 100, sq_psn=2 ** 24 - 100)
        a.run(self.request(WRITE, self.buffer(LONG)), DENIED)
        self.expect_up(a, b)

    def test_one_end_is_not_enough(self):
        for ends in ((), (0,), (1,)):
            with self.subTest(ends=ends):
                pair = a, b = self.pair()
                for end in ends:
                    softhca.tolerate_bad_keys(pair[end].qp)
                self.expect_up(a, b)
                refused, later = self.request(WRITE, self.buffer(8)), Request(SEND)
                a.post(refused, later)
                a.sent(refused, DENIED)
                a.sent(later, e.IBV_WC_WR_FLUSH_ERR)
                self.far.expect_events(e.IBV_EVENT_QP_ACCESS_ERR)
                a.expect_state(ERR)
                b.expect_state(ERR)

    def test_other_errors_still_end_the_connection(self):
        a, b = self.tolerant_pair()
        a.run(self.request(FETCH_ADD, self.far.region(16).at(4, 8)), e.IBV_WC_REM_INV_REQ_ERR)
        self.far.expect_events(e.IBV_EVENT_QP_REQ_ERR)
        b.expect_state(ERR)

    def test_only_rc(self):
        for qp_type in (UC, UD):
            with self.fails(errno.EINVAL):
                softhca.tolerate_bad_keys(self.endpoint(self.far, qp_type=qp_type).qp)

    def test_request_repeated_on_a_new_connection(self):
        """The QPs opt in while in RESET, and that lasts through the next reset."""
        a, b = self.endpoint(self.near), self.endpoint(self.far)
        for ours, theirs in ((a, b), (b, a)):
            softhca.tolerate_bad_keys(ours.qp)
            ours.connect(theirs)
        key = self.arm(self.buffer(5000))
        # Unsignaled, so its sender never learns that it arrived.
        request = self.request(WRITE, key.span, flags=0)
        a.post(request)
        self.expect_end(key, USED, b, 5000)
        expect_effect(request)
        key.span.store(bytes(5000))

        for ours in (a, b):
            ours.move(RESET)
        for ours, theirs in ((a, b), (b, a)):
            ours.connect(theirs, rq_psn=0x777777, sq_psn=0x777777)
        following = self.arm(self.buffer(5000), ticket=key.ticket)
        later = self.request(WRITE, following.span)
        a.post(request, later)
        a.sent(request, DENIED)
        a.sent(later)
        self.expect_end(following, USED, b, 5000)
        expect_effect(later)
        self.expect_up(a, b)
