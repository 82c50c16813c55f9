# SPDX-License-Identifier: GPL-2.0
"""This guest arms use-once keys, and the other, which may have the kernel's rxe, spends them."""

import json
import random
import select
import socket
import sys
import zlib

import case
import hosts
import pyverbs.enums as e
import requester
import softhca
from case import for_each
from jobs import PATIENCE
from netem import Netem
from pyverbs.cq import CQ

# It is requester that puts these on the path.
from harness import device
from own.endpoint import ERR, RTS, Endpoint, Shape
from own.host import Host
from own.memory import REMOTE_ACCESS, expect_bytes
from own.requests import FETCH_ADD, READ, WRITE

SUCCESS, DENIED = e.IBV_WC_SUCCESS, e.IBV_WC_REM_ACCESS_ERR
LOSS = "loss 8% delay 3ms reorder 10% 50%"
# rxe takes a retry_cnt of 7 for no limit, and would wait for ever for a fatal NAK that was lost.
MOST_RETRIES, FINITE_RETRIES = 7, 6


class Loan:
    """A buffer under a use-once key, and what one request does to it."""

    def __init__(self, test, opcode, length):
        self.opcode, self.span = opcode, test.host.region(length, e.IBV_ACCESS_LOCAL_WRITE)
        self.ticket = test.enterContext(softhca.Ticket(test.host.pd, test.ends))
        self.rkey = self.ticket.arm(self.span.mr, self.span.addr, length, REMOTE_ACCESS)
        self.order = opcode, self.span.addr, length, self.rkey
        self.end = None

        theirs, ours = requester.payload(self.rkey, length), self.span.data
        self.refused = [DENIED, zlib.crc32(theirs)]
        self.granted = [SUCCESS, zlib.crc32(theirs if opcode == WRITE else ours)]
        self.result = theirs if opcode == WRITE else ours
        if opcode == FETCH_ADD:
            total = int.from_bytes(ours, sys.byteorder) + requester.ADDEND
            self.result = (total % 2 ** 64).to_bytes(8, sys.byteorder)

    def take_back(self, end):
        """Look at the buffer, and put it to other use at once."""
        self.end, self.found = end, self.span.actual
        self.span.store(b"\xee" * self.span.length)


class Keys(Netem, case.Case):
    @classmethod
    def setUpClass(cls):
        cls.server, port = hosts.peer(), next(case.tcp_ports)
        cls.job = cls.enterClassContext(
            cls.server.start(f"python3 $SOFTHCA_SRC/tests/system/requester.py {port}"))
        cls.job.expect("listening")
        cls.socket = cls.enterClassContext(
            socket.create_connection((cls.server.addresses[4], port), PATIENCE))
        cls.line = cls.enterClassContext(cls.socket.makefile("rw"))

    def setUp(self):
        super().setUp()
        self.host = Host(device.find())
        self.addCleanup(self.host.close)
        self.ends = CQ(self.host.context, 2 * requester.DEPTH)
        self.live = {}

    def tearDown(self):
        for region in self.host.regions:
            region.memory.check()

    def call(self, *words):
        """Meanwhile, take each buffer back as soon as its key ends."""
        print(json.dumps(words), file=self.line, flush=True)
        answered = False
        while not answered:
            answered = select.select([self.socket], [], [], 0.0002)[0]
            for end in map(softhca.key_end, self.ends.poll(requester.DEPTH)[1]):
                self.live.pop(end.rkey).take_back(end)
        answer = self.line.readline()
        if not answer:
            self.job.finish()
        return json.loads(answer)

    def connect(self, peer_is_tolerant=False, retries=MOST_RETRIES):
        self.endpoint = Endpoint(self.host, Shape())
        softhca.tolerate_bad_keys(self.endpoint.qp)
        card = requester.card(self.endpoint)
        requester.connect(self.endpoint, self.call("connect", card, peer_is_tolerant, retries))

    def lend(self, opcode, length):
        loan = Loan(self, opcode, 8 if opcode == FETCH_ADD else length)
        self.live[loan.rkey] = loan
        return loan

    def expect_used(self, loan):
        self.assertEqual(loan.end, softhca.KeyEnd(0, loan.rkey, softhca.KeyEndReason.USED,
                                                  self.endpoint.qpn, loan.span.length))
        self.assertEqual(loan.found, loan.result)
        expect_bytes(loan.span, b"\xee" * loan.span.length)

    def use(self, loans):
        self.assertEqual(self.call("run", *(loan.order for loan in loans)),
                         [loan.granted for loan in loans])
        for loan in loans:
            self.expect_used(loan)

    @for_each(write=(WRITE,), read=(READ,), atomic=(FETCH_ADD,))
    def test_second_use_fails(self, opcode):
        """Only our end is tolerant, so the connection ends as the specification says."""
        for length in (1, 70001):
            self.connect()
            loan = self.lend(opcode, length)
            self.use([loan])
            self.assertEqual(self.call("run", loan.order), [loan.refused])
            self.endpoint.expect_state(ERR)

    def test_requester_gives_up_if_the_fatal_nak_is_lost(self):
        self.connect(retries=FINITE_RETRIES)
        loan = self.lend(WRITE, 1)
        self.use([loan])
        self.spoil("loss 100%", [self.client])
        (status, _), = self.call("run", loan.order)
        self.assertEqual(status, e.IBV_WC_RETRY_EXC_ERR)
        self.endpoint.expect_state(ERR)
        self.expect_used(loan)

    def test_first_uses_survive_loss(self):
        """A lost READ response is asked for again after its buffer has been overwritten."""
        self.connect()
        self.spoil(LOSS)
        lengths = random.Random(1)
        before = self.client.counters()["duplicate_request"]
        for _ in range(12):
            self.use([self.lend(opcode, lengths.randrange(1, 12000))
                      for opcode in (READ, READ, WRITE, READ, FETCH_ADD, READ, READ, WRITE)])
        self.assert_lost_both_ways()
        self.assertGreater(self.client.counters()["duplicate_request"], before)

    def test_refusals_under_loss(self):
        """Each key is used twice in a row. rxe can't opt in, so its first refusal is its last."""
        tolerant = not self.server.device.startswith("rxe")
        self.connect(tolerant, MOST_RETRIES if tolerant else FINITE_RETRIES)
        self.spoil(LOSS)
        lengths = random.Random(2)
        for _ in range(8 if tolerant else 1):
            loans = [self.lend(opcode, lengths.randrange(1, 12000))
                     for opcode in (WRITE, READ, FETCH_ADD, WRITE, WRITE, READ, READ)]
            answers = self.call("run", *(loan.order for loan in loans for _ in range(2)))
            if not tolerant:
                # A fatal NAK is sent once. If it is lost, the requester runs out of retries.
                statuses = [status for status, _ in answers]
                self.assertNotIn(SUCCESS, statuses[1:])
                self.endpoint.expect_state(ERR)
                self.expect_used(loans[0])
                return
            self.assertEqual(answers, [answer for loan in loans
                                       for answer in (loan.granted, loan.refused)])
            for loan in loans:
                self.expect_used(loan)
        self.assertEqual(self.endpoint.state, RTS)
        self.assert_lost_both_ways()
