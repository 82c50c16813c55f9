# SPDX-License-Identifier: GPL-2.0
"""Keys that end unused: by their deadline, or because their owner says so."""

import errno
import os
import signal
import time
from dataclasses import replace
from pathlib import Path

import pyverbs.enums as e
import softhca

from .endpoint import expect_empty, next_completion
from .memory import REMOTE_ACCESS, expect_bytes
from .requests import FETCH_ADD, READ, WRITE, Request
from .sharing import looped
from .tickets import (CUT_OFF, DENIED, EXPIRED, HOUR, LONG, MILLISECOND, REVOKED, USES, TicketRig,
                      expect_effect)


class Leases(TicketRig):
    def test_expiry(self):
        for many_uses in (False, True):
            start = time.monotonic_ns()
            key = self.arm(self.buffer(8), lease_ns=30 * MILLISECOND, many_uses=many_uses)
            self.expect_end(key, EXPIRED)
            self.assertGreaterEqual(time.monotonic_ns() - start, 30 * MILLISECOND)
            self.expect_refused(WRITE, key.span)
            with self.fails(errno.ENOKEY):
                key.extend(HOUR)

    def test_expiry_while_the_owner_is_stopped(self):
        buffer = self.buffer(8)

        def own(line):
            ticket = softhca.Ticket(self.far.pd, self.ends)
            line.send(ticket.arm(buffer.mr, buffer.addr, 8, REMOTE_ACCESS,
                                 lease_ns=300 * MILLISECOND))
            os.kill(os.getpid(), signal.SIGSTOP)
            ticket.close()

        process = self.process(own, inherit=True)
        rkey = process.receive()
        self.assertTrue(os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1]))
        self.assertEqual(softhca.key_end(next_completion(self.ends)),
                         softhca.KeyEnd(0, rkey, EXPIRED, 0, 0))
        self.expect_refused(WRITE, replace(buffer, rkey=rkey))
        self.assertIn("(stopped)", Path(f"/proc/{process.pid}/status").read_text())
        os.kill(process.pid, signal.SIGCONT)
        process.finish()

    def test_key_that_is_spent_does_not_expire_too(self):
        key = self.arm(self.buffer(8), lease_ns=HOUR)
        self.spend(key)
        with self.fails(errno.ENOKEY):
            key.extend(1)

    def outrun(self, act):
        """A key on which act() ran within its short lease, once that lease would have passed."""
        lease = 20 * MILLISECOND
        while True:
            buffer, ticket, start = self.buffer(8), self.ticket(), time.monotonic_ns()
            key = self.arm(buffer, ticket=ticket, lease_ns=lease)
            if act(key):
                time.sleep(2 * lease / 1e9)
                return key
            # A busy machine may really have been that slow.
            self.assertGreaterEqual(time.monotonic_ns() - start, lease)
            lease *= 2

    def test_extension(self):
        def extend(key, lease_ns):
            try:
                key.extend(lease_ns)
                return True
            except OSError as error:
                self.assertEqual(error.errno, errno.ENOKEY)
                self.expect_ended(key, EXPIRED)
                return False

        for lease_ns in (HOUR, softhca.MAX_LEASE_NS, 0):
            with self.subTest(lease_ns=lease_ns):
                self.spend(self.outrun(lambda key: extend(key, lease_ns)))

    def test_lease_is_not_the_next_keys(self):
        following = []

        def rearm(key):
            key.revoke()
            if softhca.key_end(next_completion(self.ends)).reason is EXPIRED:
                return False
            following.append(self.arm(key.span, ticket=key.ticket))
            return True

        self.outrun(rearm)
        self.spend(following[0])

    def test_deadline_can_be_given_or_brought_forward(self):
        for lease_ns in (0, HOUR):
            key = self.arm(self.buffer(8), lease_ns=lease_ns)
            start = time.monotonic_ns()
            key.extend(20 * MILLISECOND)
            self.expect_end(key, EXPIRED)
            self.assertGreaterEqual(time.monotonic_ns() - start, 20 * MILLISECOND)

    def test_many_uses(self):
        senders = self.pair()[0], self.pair()[0]
        key = self.arm(self.buffer(LONG), lease_ns=HOUR, many_uses=True)
        for count, (opcode, length) in enumerate(USES):
            request = self.request(opcode, key.span.at(0, length))
            senders[count % 2].run(request)
            expect_effect(request)
        expect_empty(self.ends)
        key.extend(1)
        self.expect_end(key, EXPIRED)
        self.expect_refused(READ, key.span)

    def test_expiry_midway(self):
        a, b = self.tolerant_pair()
        key = self.arm(self.buffer(LONG), lease_ns=HOUR)
        request = self.stall(a, key.span)
        key.extend(1)
        self.expect_end(key, CUT_OFF, b)
        key.span.store(bytes(LONG))
        b.receive()
        a.sent(request, DENIED)


class Revocation(TicketRig):
    def test_revoke(self):
        buffer = self.far.region(8)
        for many_uses in (False, True):
            key = self.arm(buffer, many_uses=many_uses)
            key.revoke()
            self.expect_ended(key, REVOKED)
            key.revoke()
            for opcode in (WRITE, READ, FETCH_ADD):
                self.expect_refused(opcode, key.span)
        self.expect_open(buffer, buffer)

    def test_revoking_an_earlier_key_spares_the_live_one(self):
        old = self.arm(self.buffer(8))
        self.spend(old)
        key = self.arm(old.span, ticket=old.ticket)
        old.revoke()
        old.ticket.revoke(key.span.lkey)
        self.ticket().revoke(key.value)
        self.spend(key)

    def test_revoke_midway(self):
        for many_uses in (False, True):
            a, b = self.tolerant_pair()
            key = self.arm(self.buffer(LONG), many_uses=many_uses)
            request = self.stall(a, key.span)
            key.revoke()
            self.expect_ended(key, *((REVOKED,) if many_uses else (CUT_OFF, b)))
            key.span.store(bytes(LONG))
            b.receive()
            a.sent(request, DENIED)

    def test_destroying_the_ticket_revokes(self):
        key = self.arm(self.buffer(8), lease_ns=HOUR)
        key.ticket.close()
        self.expect_ended(key, REVOKED)
        self.expect_refused(WRITE, key.span)

    def test_fence_of_a_plain_region(self):
        region = self.far.region(100)
        key = self.arm(region)
        for _ in range(2):
            softhca.fence_mr(region.mr)
        for opcode in (WRITE, READ, FETCH_ADD):
            self.expect_refused(opcode, region.at(0, 8))

        other, qp = self.far.region(100), looped(self.far)
        qp.run(Request(READ, region, other))
        expect_bytes(region, other.data)
        self.spend(key)
        self.spend(self.arm(region), READ)

    def test_fence_midway(self):
        a, b = self.tolerant_pair()
        region = self.far.region(LONG, e.IBV_ACCESS_LOCAL_WRITE | REMOTE_ACCESS)
        request = self.stall(a, region)
        softhca.fence_mr(region.mr)
        region.store(bytes(LONG))
        b.receive()
        a.sent(request, DENIED)
