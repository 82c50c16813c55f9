# SPDX-License-Identifier: GPL-2.0
"""What the calls for keys refuse, and with which error number."""

import ctypes
import errno
import gc

import pyverbs.enums as e
import softhca
from pyverbs.cq import CQ
from pyverbs.mr import MR
from softhca._library import ArmAttr, TicketAttr, lib
from softhca._objects import ibv_cq, ibv_mr, ibv_pd

from harness import device

from .sharing import READ_ONLY, SharingRig
from .tickets import HOUR, REVOKED, TicketRig

WRITABLE = e.IBV_ACCESS_REMOTE_WRITE


def with_each_unknown_field(attr):
    for index in range(len(attr.reserved)):
        changed = type(attr).from_buffer_copy(attr)
        changed.reserved[index] = 1 << 63
        yield changed
    for name in {"comp_mask", "flags"} & dict(attr._fields_).keys():
        changed = type(attr).from_buffer_copy(attr)
        setattr(changed, name, 4)
        yield changed


class Providers(SharingRig):
    def test_only_ours_has_keys_that_end(self):
        a, _ = self.pair()
        for call in (lambda: softhca.Ticket(self.near.pd, a.send_cq).close(),
                     lambda: softhca.fence_mr(self.near.region(8).mr),
                     lambda: softhca.tolerate_bad_keys(a.qp)):
            if device.find().has_stock_provider:
                with self.fails(errno.EOPNOTSUPP):
                    call()
            else:
                self.assertIsNone(call())


class Errors(TicketRig):
    def test_create(self):
        with self.fails(errno.EINVAL):
            softhca.Ticket(self.near.pd, self.ends)
        good = TicketAttr(cq=ibv_cq(self.ends))
        for attr, number in ((TicketAttr(), errno.EINVAL),
                             *((each, errno.EOPNOTSUPP) for each in with_each_unknown_field(good))):
            self.assertIsNone(lib.softhcadv_create_ticket(ibv_pd(self.far.pd), attr))
            self.assertEqual(ctypes.get_errno(), number)

    def test_pd_and_cq_are_busy(self):
        pd, cq = self.far.other_pd(), CQ(self.far.context, 1)
        with softhca.Ticket(pd, cq):
            for each in (pd, cq):
                with self.refused(errno.EBUSY):
                    each.close()
        pd.close()
        cq.close()

    def test_arm_attr(self):
        buffer, ticket, rkey = self.buffer(8), self.ticket(), ctypes.c_uint32(7)
        fields = {"addr": buffer.addr, "length": 8, "access": WRITABLE}
        good = ArmAttr(mr=ibv_mr(buffer.mr), **fields)
        for attr, number in ((ArmAttr(**fields), errno.EINVAL),
                             *((each, errno.EOPNOTSUPP) for each in with_each_unknown_field(good))):
            self.assertEqual(lib.softhcadv_arm_ticket(ticket._pointer, attr, rkey), number)
            self.assertEqual((ctypes.get_errno(), rkey.value), (number, 7))
        self.assertEqual(lib.softhcadv_arm_ticket(ticket._pointer, good, rkey), 0)

    def test_senseless_arms(self):
        buffer, ticket = self.buffer(100), self.ticket()
        for name, span, access, options in (
                ("empty", buffer.at(0, 0), WRITABLE, {}),
                ("before", buffer.at(-1, 8), WRITABLE, {}),
                ("beyond", buffer.at(1, 100), WRITABLE, {}),
                ("wrapping", buffer.at(8, 2 ** 64 - 4), WRITABLE, {}),
                ("no right", buffer, 0, {}),
                ("local right", buffer, WRITABLE | e.IBV_ACCESS_LOCAL_WRITE, {}),
                ("long lease", buffer, WRITABLE, {"lease_ns": softhca.MAX_LEASE_NS + 1}),
                ("misaligned", buffer.at(4, 8), e.IBV_ACCESS_REMOTE_ATOMIC, {"zero_based": True}),
                ("other PD", self.far.region(8, pd=self.far.other_pd()), WRITABLE, {}),
                ("other context", self.near.region(8), WRITABLE, {})):
            with self.subTest(name), self.fails(errno.EINVAL):
                self.arm(span, access, ticket, **options)
        self.spend(self.arm(buffer, ticket=ticket, lease_ns=softhca.MAX_LEASE_NS))

    def test_writing_needs_local_write(self):
        region = self.far.region(8, 0)
        for access in (WRITABLE, e.IBV_ACCESS_REMOTE_ATOMIC):
            with self.fails(errno.EACCES):
                self.arm(region, access)
        self.spend(self.arm(region, READ_ONLY), e.IBV_WR_RDMA_READ)

    def test_one_key_at_a_time(self):
        """At each place in an issue of keys, and so where the library asks for the next."""
        buffer, ticket = self.buffer(8), self.ticket()
        for _ in range(34):
            key = self.arm(buffer, ticket=ticket)
            with self.fails(errno.EBUSY):
                self.arm(buffer, ticket=ticket)
            key.revoke()
            self.expect_ended(key, REVOKED)

    def test_read_that_is_too_long_to_keep(self):
        mr = self.far.keep(MR(self.far.pd, softhca.MAX_ONCE_READ + 1, e.IBV_ACCESS_LOCAL_WRITE))
        with self.fails(errno.EMSGSIZE):
            self.ticket().arm(mr, mr.buf, mr.length, READ_ONLY)
        self.ticket().arm(mr, mr.buf, mr.length, READ_ONLY, many_uses=True)
        self.ticket().arm(mr, mr.buf, mr.length, WRITABLE)

    def test_extend(self):
        key = self.arm(self.buffer(8))
        with self.fails(errno.EINVAL):
            key.extend(softhca.MAX_LEASE_NS + 1)
        for ticket, rkey in ((key.ticket, key.value ^ 1), (self.ticket(), key.value)):
            with self.fails(errno.ENOKEY):
                ticket.extend(rkey, 1)
        self.spend(key)


class Python(TicketRig):
    def test_wrong_arguments(self):
        buffer, ticket = self.buffer(8), self.ticket()
        self.assertRaises(TypeError, softhca.Ticket, self.far.pd, self.far.pd)
        self.assertRaises(TypeError, softhca.read_key_end, self.ends)
        self.assertRaises(TypeError, softhca.tolerate_bad_keys, self.ends)
        with self.assertRaises(TypeError):
            self.arm(buffer, batch=self.pair()[1])
        with self.assertRaises(OverflowError):
            self.arm(buffer, lease_ns=2 ** 64 + HOUR)
        self.assertRaises(OverflowError, ticket.revoke, -1)
        ticket.close()
        self.assertRaises(ValueError, ticket.revoke, 0)

    def test_ticket_keeps_its_mr_and_goes_with_its_last_reference(self):
        ticket, mr = softhca.Ticket(self.far.pd, self.ends), MR(self.far.pd, 8, 0)
        rkey = ticket.arm(mr, mr.buf, 8, READ_ONLY)
        del mr
        gc.collect(1)
        self.assertEqual(ticket.mr.length, 8)
        del ticket
        self.assertEqual([softhca.key_end(wc) for wc in self.ends.poll(2)[1]],
                         [softhca.KeyEnd(0, rkey, REVOKED, 0, 0)])
