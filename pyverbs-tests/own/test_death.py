# SPDX-License-Identifier: GPL-2.0
"""What becomes of a process's keys, and of its peer, when it ends. c/kills.c has the races."""

import errno
import os
import signal
from types import SimpleNamespace

import pyverbs.enums as e
import softhca
from pyverbs.cq import CQ

from harness import device

from .endpoint import Endpoint, Shape, next_completion
from .host import PATIENCE, Host, is_readable
from .memory import REMOTE_ACCESS
from .requests import READ, WRITE, Request
from .sharing import listed_mrs, register
from .tickets import DENIED, HOUR, LONG, REVOKED, TicketRig, expect_effect

KINDS = {"once": {}, "lease": {"many_uses": True, "lease_ns": HOUR}}


class Owner:
    """In another process: a context with a region, a tolerant QP, and a key of each kind."""

    def __init__(self, span, peer, **connection):
        self.host = Host(device.find())
        self.region, self.cq = register(self.host, span), CQ(self.host.context, 16)
        self.endpoint = Endpoint(self.host, Shape())
        self.endpoint.connect(peer, **connection)
        softhca.tolerate_bad_keys(self.endpoint.qp)
        self.tickets = {name: softhca.Ticket(self.host.pd, self.cq) for name in KINDS}
        self.card = SimpleNamespace(qpn=self.endpoint.qpn, plain=self.region.rkey,
                                    **{name: self.arm(name) for name in KINDS})

    def arm(self, name):
        return self.tickets[name].arm(self.region.mr, self.region.addr, self.region.length,
                                      REMOTE_ACCESS, **KINDS[name])


class Death(TicketRig):
    def start_owner(self, span, then, timeout=18):
        a = self.endpoint(self.near)
        softhca.tolerate_bad_keys(a.qp)

        def own(line):
            owner = Owner(span, a)
            line.send(owner.card)
            then(owner, line)

        process = self.process(own)
        card = process.receive()
        a.connect(card, timeout=timeout)
        return a, process, card

    def check_child_keeps_the_context(self, die):
        def fork(owner, line):
            if os.fork():
                line.receive()
                die()
            line.send(os.getpid())
            # The two share the line, so a word for this one could go to the other.
            signal.sigwait([signal.SIGUSR1])
            ends = [softhca.key_end(next_completion(owner.cq)) for _ in KINDS]
            self.assertCountEqual([(end.rkey, end.reason) for end in ends],
                                  [(getattr(owner.card, name), REVOKED) for name in KINDS])
            for name, ticket in owner.tickets.items():
                with self.fails(errno.EOWNERDEAD):
                    owner.arm(name)
                with self.fails(errno.ENOKEY):
                    ticket.extend(getattr(owner.card, name), HOUR)
                ticket.close()

        blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        self.addCleanup(signal.pthread_sigmask, signal.SIG_SETMASK, blocked)
        span = self.shared_span(5000)
        a, process, card = self.start_owner(span, fork)
        child = os.pidfd_open(process.receive())
        self.addCleanup(os.close, child)
        self.addCleanup(lambda: is_readable(child, 0)
                        or signal.pidfd_send_signal(child, signal.SIGKILL))
        request = self.request(READ, span.keyed(card.lease))
        a.run(request)
        expect_effect(request)

        process.send()
        process.wait()
        for rkey in (card.once, card.lease):
            a.run(self.request(WRITE, span.keyed(rkey)), DENIED)
        request = self.request(WRITE, span.keyed(card.plain))
        a.run(request)
        expect_effect(request)
        self.assertEqual([(mr["state"], mr["mrlen"]) for mr in listed_mrs()
                          if mr.get("owner_pid") == process.pid], [("orphaned", span.length)])

        signal.pidfd_send_signal(child, signal.SIGUSR1)
        self.assertEqual(process.receive(), "finished")
        self.assertTrue(is_readable(child, PATIENCE))

    def test_child_keeps_the_context_of_a_process_that_exits(self):
        self.check_child_keeps_the_context(lambda: os._exit(0))

    def test_child_keeps_the_context_of_a_process_that_is_killed(self):
        self.check_child_keeps_the_context(lambda: os.kill(os.getpid(), signal.SIGKILL))

    def test_exec_ends_the_keys(self):
        def run_another_program(owner, line):
            os.set_inheritable(owner.host.context.cmd_fd, True)
            os.dup2(line.socket.fileno(), 1)
            os.execv("/bin/sh", ["sh", "-c", "echo; exec sleep 1000"])

        span = self.shared_span(100)
        a, process, card = self.start_owner(span, run_another_program)
        self.assertEqual(process.socket.recv(1), b"\n")
        for rkey in (card.once, card.lease):
            a.run(self.request(WRITE, span.keyed(rkey)), DENIED)
        request = self.request(WRITE, span.keyed(card.plain))
        a.run(request)
        expect_effect(request)

    def test_death_of_a_child_ends_nothing(self):
        key = self.arm(self.buffer(8))
        self.process(lambda line: None, inherit=True).finish()
        self.spend(key)

    def test_peer_gets_an_error(self):
        span = self.shared_span(LONG)
        a, process, card = self.start_owner(span, lambda owner, line: line.receive(), timeout=16)
        request = self.stall(a, span.keyed(card.once))
        process.kill()
        span.store(bytes(LONG))
        # The key ends before the QP goes, and a retry may come in between.
        wc = next_completion(a.send_cq)
        self.assertIn((wc.wr_id, wc.status),
                      [(request.wr_id, DENIED), (request.wr_id, e.IBV_WC_RETRY_EXC_ERR)])

    def test_silent_peer_delays_no_death(self):
        span, silent = self.shared_span(54403), self.endpoint(self.near)

        def wait_for_ever(line):
            owner = Owner(span, silent, timeout=0)
            owner.endpoint.post(Request(READ, owner.region, span),
                                Request(WRITE, owner.region, span))
            owner.endpoint.expect_idle()
            line.send()
            line.receive()

        process = self.process(wait_for_ever)
        process.receive()
        self.assertIn(span.length, [mr["mrlen"] for mr in listed_mrs()])
        ended = os.pidfd_open(process.pid)
        self.addCleanup(os.close, ended)
        os.kill(process.pid, signal.SIGKILL)
        self.assertTrue(is_readable(ended, PATIENCE))
        self.assertNotIn(span.length, [mr["mrlen"] for mr in listed_mrs()])
