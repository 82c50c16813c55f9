# SPDX-License-Identifier: GPL-2.0
"""
A program with a stray pointer writes over its own rings. It may lose its QP,
but not its peer's memory, and the device goes on working.
"""

import ctypes
import random
from pathlib import Path

import pyverbs.enums as e
from pyverbs.cq import CQ

from .endpoint import ERR, RC, RTS, SQD, TYPE_NAMES, UC, UD, next_completion
from .memory import expect_bytes
from .requests import SEND, WRITE, Request
from .rig import Rig

# Offsets in struct softhca_ring.
SLOT_SHIFT, MASK, PRODUCER, CONSUMER, SLOTS = 0, 4, 128, 256, 384
# Offsets in struct rxe_send_wqe and struct rxe_recv_wqe.
SEND_OPCODE, SEND_FLAGS, SEND_LENGTH, SEND_NUM_SGE = 12, 16, 184, 196
RECV_NUM_SGE = 28
# The kernel's IB_WR_REG_MR, whose WQE would hold a kernel pointer.
REG_MR = 0x20


class Ring:
    def __init__(self, addresses):
        self.start, self.end = (int(address, 16) for address in addresses.split("-"))
        self.slot_size = 1 << self.word(SLOT_SHIFT).value

    def word(self, offset):
        return ctypes.c_uint32.from_address(self.start + offset)

    def fill_slots(self, noise):
        size = self.end - self.start - SLOTS
        ctypes.memmove(self.start + SLOTS, noise.randbytes(size), size)


def mapped_rings():
    lines = Path("/proc/self/maps").read_text().splitlines()
    return {line.split()[0] for line in lines if "/dev/infiniband/uverbs" in line}


def with_rings(create):
    """What `create` makes, and its rings. A receive ring has smaller slots, and comes first."""
    before = mapped_rings()
    made = create()
    return made, sorted(map(Ring, mapped_rings() - before), key=lambda ring: ring.slot_size)


class Scribbles(Rig):
    def tearDown(self):
        self.deliver(*self.pair())
        super().tearDown()

    def exposed_pair(self, qp_type=RC):
        cqs = {"send_cq": CQ(self.near.context, 64), "recv_cq": CQ(self.near.context, 64)}
        a, (recv_ring, send_ring) = with_rings(
            lambda: self.endpoint(self.near, qp_type=qp_type, sges=1, **cqs))
        b = self.endpoint(self.far, qp_type=qp_type)
        a.connect(b)
        b.connect(a)
        return a, b, send_ring, recv_ring

    def abandon(self, *endpoints):
        """What else completes after a scribble is undefined, but the QPs can be destroyed."""
        for endpoint in endpoints:
            endpoint.qp.close()
            self.endpoints.remove(endpoint)

    def spoil_send(self, changes):
        a, _, ring, _ = self.exposed_pair()
        request = Request(WRITE, self.near.region(8), self.far.region(8192))
        a.move(SQD)
        a.post(request)
        for offset, value in changes.items():
            ring.word(SLOTS + offset).value = value
        a.move(RTS)
        self.expect_error(a, a.send_cq, request.wr_id)

    def expect_error(self, endpoint, cq, wr_id):
        wc = next_completion(cq)
        self.assertEqual(wc.wr_id, wr_id)
        self.assertIn(wc.status, (e.IBV_WC_LOC_QP_OP_ERR, e.IBV_WC_LOC_LEN_ERR))
        endpoint.expect_state(ERR)

    def test_send_with_too_many_sges(self):
        for count in (33, 0x1000_0000, 0xFFFF_FFFF):
            with self.subTest(count):
                self.spoil_send({SEND_NUM_SGE: count})

    def test_send_with_too_much_inline_data(self):
        for length in (8192, 0xFFFF_FFFF):
            with self.subTest(length):
                self.spoil_send({SEND_FLAGS: e.IBV_SEND_INLINE, SEND_LENGTH: length})

    def test_send_with_an_opcode_that_users_lack(self):
        for opcode in (e.IBV_WR_TSO, 13, REG_MR, 0xFFFF_FFFF):
            with self.subTest(opcode):
                self.spoil_send({SEND_OPCODE: opcode})

    def test_receive_with_too_many_sges(self):
        a, b, _, ring = self.exposed_pair()
        wr_id = a.receive(self.near.region(8))
        ring.word(SLOTS + RECV_NUM_SGE).value = 0xFFFF_FFFF
        b.run(Request(SEND, self.far.region(8)), e.IBV_WC_REM_OP_ERR)
        self.expect_error(a, a.recv_cq, wr_id)

    def test_kernel_keeps_its_own_geometry(self):
        a, b, send_ring, recv_ring = self.exposed_pair()
        write = Request(WRITE, self.near.region(100), self.far.region(100))
        source, into = self.far.region(100), self.near.region(100)
        a.move(SQD)
        a.post(Request(WRITE, (), write.remote, flags=0), write)
        a.receive()
        wr_id = a.receive(into)
        for ring in (send_ring, recv_ring):
            ring.word(SLOT_SHIFT).value = 31
            ring.word(MASK).value = 0xFFFF_FFFF
        a.move(RTS)
        a.sent(write)
        expect_bytes(write.remote, write.local.data)
        b.run(Request(SEND))
        self.assertEqual(next_completion(a.recv_cq).status, e.IBV_WC_SUCCESS)
        b.run(Request(SEND, source))
        self.expect_message(a, wr_id, into, source.data)

    def test_noise_in_slots_and_indices(self):
        noise = random.Random(1)
        for qp_type in (RC, UC, UD) * 3:
            with self.subTest(TYPE_NAMES[qp_type]):
                a, b, *rings = self.exposed_pair(qp_type)
                a.move(SQD)
                for ring in rings:
                    ring.fill_slots(noise)
                    ring.word(PRODUCER).value = noise.getrandbits(32) | 1
                    ring.word(CONSUMER).value = noise.getrandbits(32)
                a.move(RTS)
                self.assertNotEqual(next_completion(a.send_cq).status, e.IBV_WC_SUCCESS)
                b.post(Request(SEND, self.far.region(8)))
                self.assertNotEqual(next_completion(a.recv_cq).status, e.IBV_WC_SUCCESS)
                self.abandon(a, b)

    def test_noise_in_a_cq(self):
        for consumer in (1, 0x7FFF_FFF3, 0xFFFF_FFFF):
            with self.subTest(consumer):
                cq, (ring,) = with_rings(lambda: CQ(self.near.context, 15))
                a, b = self.pair(near={"send_cq": cq})
                for offset in (SLOT_SHIFT, MASK, PRODUCER):
                    ring.word(offset).value = 0xFFFF_FFFF
                ring.word(CONSUMER).value = consumer
                a.post(*[Request(WRITE, (), self.far.region(0)) for _ in range(16)])
                self.near.expect_events(e.IBV_EVENT_CQ_ERR, e.IBV_EVENT_QP_FATAL)
                self.abandon(a, b)
