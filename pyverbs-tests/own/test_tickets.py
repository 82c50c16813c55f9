# SPDX-License-Identifier: GPL-2.0
"""Use-once keys: what spends one, what doesn't, and how its owner hears."""

import errno
import itertools
import sys
from dataclasses import replace

import pyverbs.enums as e
import softhca
from pyverbs.cq import CQEX, CqInitAttrEx, PollCqAttr

from harness import device

from .endpoint import ERR, MTU, RC, RESET, RTS, UC, UD, expect_empty
from .host import Channel, eventually
from .memory import expect_bytes
from .requests import (FETCH_ADD, LOCAL_INV, READ, SEND, SEND_INV, SIGNALED, WRITE, WRITE_IMM,
                       Request, wr_ids)
from .sharing import READ_ONLY, imported, looped
from .test_export_accounts import vm_pin
from .tickets import CUT_OFF, DENIED, LONG, REVOKED, USED, USES, TicketRig, expect_effect


class Once(TicketRig):
    def test_each_operation_spends_the_key(self):
        pair, ticket = self.pair(), self.ticket()
        for opcode, length in USES:
            with self.subTest(opcode=opcode, length=length):
                key = self.arm(self.buffer(length), ticket=ticket)
                self.spend(key, opcode, pair)
                self.expect_refused(opcode, key.span)

    def test_a_part_spends_the_whole(self):
        a, b = self.pair()
        key = self.arm(self.buffer(5000))
        request = self.request(WRITE, key.span.at(1000, 7))
        a.run(request)
        self.expect_end(key, USED, b, 7)
        expect_effect(request)
        self.expect_refused(READ, key.span.at(0, 8))

    def test_uc(self):
        a, b = self.pair(UC)
        key = self.arm(self.buffer(5 * MTU + 1))
        self.spend(key, WRITE, (a, b))
        a.run(self.request(WRITE, key.span))
        self.deliver(a, b)

    def test_zero_based(self):
        a, b = self.pair()
        key = self.arm(self.buffer(5000).at(96, 3000), zero_based=True)
        self.expect_refused(WRITE, key.span)
        request = self.request(WRITE, replace(key.span, addr=0))
        a.run(request)
        self.expect_end(key, USED, b, 3000)
        expect_effect(request, key.span)

    def test_request_that_fails_a_check_spends_nothing(self):
        key = self.arm(self.buffer(5000).at(8, 4000), e.IBV_ACCESS_REMOTE_WRITE)
        for opcode, target in ((WRITE, key.span.at(-1, 8)), (WRITE, key.span.at(0, 4001)),
                               (READ, key.span), (FETCH_ADD, key.span.at(0, 8))):
            with self.subTest(opcode=opcode, length=target.length):
                self.expect_refused(opcode, target)

        stranger, _ = self.pair(far={"pd": self.far.other_pd()})
        stranger.run(self.request(WRITE, key.span), DENIED)
        self.far.expect_events(e.IBV_EVENT_QP_ACCESS_ERR)
        self.spend(key)

    def test_misaligned_atomic_spends_nothing(self):
        key = self.arm(self.buffer(16))
        self.pair()[0].run(self.request(FETCH_ADD, key.span.at(4, 8)), e.IBV_WC_REM_INV_REQ_ERR)
        self.far.expect_events(e.IBV_EVENT_QP_REQ_ERR)
        self.spend(key)

    def test_empty_request_spends_nothing(self):
        a, b = self.pair()
        key = self.arm(self.buffer(100))
        wr_id = b.receive()
        for opcode in (WRITE, READ, WRITE_IMM):
            a.run(Request(opcode, (), key.span.at(0, 0)))
        b.received(wr_id, opcode=e.IBV_WC_RECV_RDMA_WITH_IMM, byte_len=0)
        self.spend(key, WRITE, (a, b))

    def test_first_qp_to_begin_has_the_key(self):
        a, b = self.pair()
        key = self.arm(self.buffer(LONG))
        request = self.stall(a, key.span)
        for opcode in (WRITE, READ, FETCH_ADD):
            self.expect_refused(opcode, key.span.at(0, 8))
        expect_empty(self.ends)

        wr_id = b.receive()
        a.sent(request)
        b.received(wr_id, opcode=e.IBV_WC_RECV_RDMA_WITH_IMM)
        self.expect_end(key, USED, b, LONG)
        expect_effect(request)

    def test_key_is_no_lkey_and_cannot_be_invalidated(self):
        key = self.arm(self.buffer(100))
        looped(self.far).run(Request(WRITE, key.span.keyed(key.value), self.far.region(100)),
                             e.IBV_WC_LOC_PROT_ERR)
        looped(self.far).run(Request(LOCAL_INV, invalidate=key.value), e.IBV_WC_MW_BIND_ERR)

        a, b = self.tolerant_pair()
        wr_id = b.receive()
        a.run(Request(SEND_INV, invalidate=key.value), DENIED)
        a.run(Request(SEND))
        b.received(wr_id, wc_flags=0)
        self.spend(key)


class Repeats(TicketRig):
    """A requester that starts again from its first PSN sends what a retransmission would."""

    def spend_then_repeat(self, opcode, length):
        a, b = self.pair()
        key = self.arm(self.buffer(length))
        request = self.request(opcode, key.span)
        original = key.span.data
        a.run(request)
        self.expect_end(key, USED, b, length)
        expect_effect(request)

        key.span.store(bytes(length))
        request.local.store(b"\xff" * length)
        a.move(RESET)
        a.connect(b)
        a.post(request)
        return a, request, original

    def test_write_is_acknowledged_and_not_applied(self):
        a, request, _ = self.spend_then_repeat(WRITE, 3 * MTU)
        a.sent(request)
        expect_bytes(request.remote, bytes(3 * MTU))

    def test_atomic_gets_its_first_answer(self):
        a, request, original = self.spend_then_repeat(FETCH_ADD, 8)
        a.sent(request)
        expect_bytes(request.local, original)

    def test_read_never_gets_what_the_owner_stored_since(self):
        a, request, original = self.spend_then_repeat(READ, 9 * MTU + 1)
        if int((device.find().port.parent.parent / "force_wire").read_text()):
            a.sent(request)
            expect_bytes(request.local, original)
        else:
            # The local link loses no response, so it keeps no copy.
            a.sent(request, DENIED)
            self.far.expect_events(e.IBV_EVENT_QP_ACCESS_ERR)


class Ends(TicketRig):
    def test_end_comes_before_the_receive(self):
        for qp_type in (RC, UC):
            a, b = self.pair(qp_type, far={"recv_cq": self.ends})
            key = self.arm(self.buffer(3 * MTU))
            wr_id = b.receive()
            request = self.request(WRITE_IMM, key.span)
            a.run(request)
            self.expect_end(key, USED, b, 3 * MTU)
            self.assertIsNone(softhca.key_end(
                b.received(wr_id, opcode=e.IBV_WC_RECV_RDMA_WITH_IMM)))
            expect_effect(request)

    def test_extended_cq(self):
        cq = CQEX(self.far.context, CqInitAttrEx(cqe=16, wc_flags=0))
        a, b = self.pair(far={"recv_cq": cq})
        self.endpoints.remove(b)
        key = self.arm(self.buffer(77), ticket=self.ticket(cq))
        wr_id = b.receive()
        request = self.request(WRITE_IMM, key.span)
        a.run(request)
        for wanted, end in ((key.wr_id, softhca.KeyEnd(key.wr_id, key.value, USED, b.qpn, 77)),
                            (wr_id, None)):
            self.assertTrue(eventually(lambda: cq.start_poll(PollCqAttr()) == 0))
            seen = cq.wr_id, softhca.read_key_end(cq)
            cq.end_poll()
            self.assertEqual(seen, (wanted, end))
        expect_effect(request)

    def test_end_is_a_solicited_event(self):
        channel = Channel(self.far.context)
        key = self.arm(self.buffer(8), ticket=self.ticket(channel.cq))
        channel.cq.req_notify(True)
        channel.expect_no_event()
        key.revoke()
        channel.expect_event()
        self.expect_ended(key, REVOKED)

    def test_qp_that_goes_midway_cuts_the_key_off(self):
        for name, end in (("error", lambda qp: qp.move(ERR)), ("reset", lambda qp: qp.move(RESET)),
                          ("destroy", lambda qp: qp.qp.close())):
            with self.subTest(name):
                a, b = self.pair()
                key = self.arm(self.buffer(LONG))
                self.stall(a, key.span)
                end(b)
                self.expect_end(key, CUT_OFF, b)
                key.span.store(bytes(LONG))
                a.move(RESET)
                self.expect_refused(WRITE, key.span.at(0, 8))


class Rearming(TicketRig):
    def test_each_key_is_new_and_has_no_pattern(self):
        ticket, buffer, values = self.ticket(), self.buffer(8), []
        for _ in range(100):
            key = self.arm(buffer, ticket=ticket)
            key.revoke()
            self.expect_ended(key, REVOKED)
            values.append(key.value)
        self.assertEqual(len(set(values)), 100)
        # By chance, either of these fails less than once in 10^14 runs.
        self.assertGreater(len({b - a for a, b in itertools.pairwise(values)}), 90)
        for bit in range(31):
            self.assertEqual({value >> bit & 1 for value in values}, {0, 1}, bit)

        live = self.arm(buffer, ticket=ticket)
        a, b = self.tolerant_pair()
        request = self.request(WRITE, buffer)
        for value in values:
            a.run(replace(request, remote=buffer.keyed(value)), DENIED)
        self.spend(live, WRITE, (a, b))

    def test_arming_pins_nothing(self):
        empty = vm_pin()
        buffer = self.buffer(LONG)
        registered = vm_pin()
        self.assertGreater(registered, empty)
        self.arm(buffer)
        self.assertEqual(vm_pin(), registered)

    def test_region_is_busy_while_a_key_is_live(self):
        buffer = self.buffer(8)
        key = self.arm(buffer)
        with self.refused(errno.EBUSY):
            buffer.mr.close()
        self.spend(key)
        buffer.mr.close()

    def test_two_keys_over_one_range(self):
        buffer = self.buffer(100)
        first, second = self.arm(buffer), self.arm(buffer)
        self.spend(second)
        self.spend(first, READ)


class SendQueue(TicketRig):
    builders = True

    def start_arm(self, endpoint, span, flags=SIGNALED, **options):
        wr_id = next(wr_ids)
        endpoint.qp.wr_start()
        endpoint.qp.wr_id, endpoint.qp.wr_flags = wr_id, flags
        return self.arm(span, batch=endpoint, **options), wr_id

    def expect_armed(self, endpoint, wr_id):
        wc = endpoint.completion(endpoint.send_cq, wr_id, e.IBV_WC_SUCCESS)
        self.assertEqual(wc.opcode, e.IBV_WC_BIND_MW)

    def test_arm_and_the_send_that_carries_its_key(self):
        pair = self.pair()
        for qp_type in (RC, UC, UD):
            with self.subTest(qp_type=qp_type):
                a, b = self.pair(qp_type)
                message, into = self.far.region(4), self.near.region(a.headroom + 4)
                receive = a.receive(into)
                key, wr_id = self.start_arm(b, self.buffer(3000))
                message.store(key.value.to_bytes(4, sys.byteorder))
                send = b.addressed(Request(SEND, message))
                send.build(b.qp)
                b.qp.wr_complete()

                self.expect_message(a, receive, into, message.data)
                self.spend(key, WRITE, pair)
                self.expect_armed(b, wr_id)
                b.sent(send)

    def test_unsignaled_arms_mixed_with_calls(self):
        a, b = self.pair()
        ticket, buffer = self.ticket(), self.buffer(8)
        for count in range(70):
            if count % 3:
                key, _ = self.start_arm(b, buffer, 0, ticket=ticket)
                marker = Request(WRITE, (), buffer.at(0, 0))
                marker.build(b.qp)
                b.qp.wr_complete()
                b.sent(marker)
            else:
                key = self.arm(buffer, ticket=ticket)
            self.spend(key, WRITE, (a, b))

    def test_aborted_batch_arms_nothing(self):
        _, b = self.pair()
        aborted, _ = self.start_arm(b, self.buffer(8))
        b.qp.wr_abort()
        self.expect_refused(WRITE, aborted.span)
        key = self.arm(aborted.span, ticket=aborted.ticket)
        self.assertNotEqual(key.value, aborted.value)
        self.spend(key)

    def test_bad_arm_fails_as_a_bind_does(self):
        _, b = self.pair()
        key, wr_id = self.start_arm(b, self.buffer(8).at(0, 9))
        b.qp.wr_complete()
        b.completion(b.send_cq, wr_id, e.IBV_WC_MW_BIND_ERR)
        b.expect_state(ERR)
        self.expect_refused(WRITE, key.span.at(0, 8))

        flushed, wr_id = self.start_arm(b, self.buffer(8), ticket=key.ticket)
        b.qp.wr_complete()
        b.completion(b.send_cq, wr_id, e.IBV_WC_WR_FLUSH_ERR)
        self.expect_refused(WRITE, flushed.span)
        self.spend(self.arm(flushed.span, ticket=key.ticket))

    def test_qp_of_another_pd(self):
        _, b = self.pair(far={"pd": self.far.other_pd()})
        key, wr_id = self.start_arm(b, self.buffer(8))
        b.qp.wr_complete()
        b.completion(b.send_cq, wr_id, e.IBV_WC_MW_BIND_ERR)
        self.expect_refused(WRITE, key.span)

    def test_revoking_an_arm_that_still_waits(self):
        a, b = self.pair()
        # An invalidation waits for all that is before it, and the SEND waits for a receive.
        window = self.far.window(e.IBV_MW_TYPE_2)
        bind = Request(e.IBV_WR_BIND_MW, remote=self.far.region(8).keyed(window.rkey ^ 1),
                       window=window, window_access=READ_ONLY, flags=0)
        b.post(bind, Request(SEND, flags=0),
               Request(LOCAL_INV, invalidate=bind.remote.rkey, flags=0))
        key, wr_id = self.start_arm(b, self.buffer(8))
        b.qp.wr_complete()
        self.expect_refused(WRITE, key.span)
        key.revoke()
        expect_empty(self.ends)

        a.received(a.receive())
        self.expect_armed(b, wr_id)
        self.expect_ended(key, REVOKED)
        self.expect_refused(WRITE, key.span)
        self.assertEqual(b.state, RTS)

    def test_key_outlives_the_qp_that_armed_it(self):
        _, b = self.pair()
        key, wr_id = self.start_arm(b, self.buffer(8))
        b.qp.wr_complete()
        self.expect_armed(b, wr_id)
        b.qp.close()
        self.spend(key)

    def test_batch_errors(self):
        _, full = self.pair(far={"depth": 1})
        full.qp.wr_start()
        for _ in range(full.cap.max_send_wr):
            Request(SEND).build(full.qp)
        fresh, foreign = self.endpoint(self.far), self.pair()[0]
        fresh.qp.wr_start()
        foreign.qp.wr_start()
        for endpoint, number in ((full, errno.ENOMEM), (fresh, errno.EINVAL),
                                 (foreign, errno.EINVAL)):
            with self.fails(number):
                self.arm(self.buffer(8), batch=endpoint)
            with self.refused(number):
                endpoint.qp.wr_complete()

    def test_arm_takes_no_ud_address(self):
        _, b = self.pair(UD)
        self.start_arm(b, self.buffer(8))
        b.qp.wr_set_ud_addr(b.address.ah, b.address.qpn, b.address.qkey)
        with self.refused(errno.EINVAL):
            b.qp.wr_complete()


class Imports(TicketRig):
    def test_key_over_an_import(self):
        a, b = self.pair()
        region = self.owner.region(9000)
        alias = imported(self.far, self.export(region, offset=96), e.IBV_ACCESS_LOCAL_WRITE)
        for opcode, length in ((WRITE, 5000), (READ, 5000), (FETCH_ADD, 8)):
            key = self.arm(alias.at(8, length))
            request = self.request(opcode, key.span)
            a.run(request)
            self.expect_end(key, USED, b, length)
            expect_effect(request, region.at(104, length))
            self.expect_refused(opcode, key.span)

    def test_import_lends_only_the_rights_of_its_export(self):
        region, local = self.owner.region(8), e.IBV_ACCESS_LOCAL_WRITE
        rights = e.IBV_ACCESS_REMOTE_READ, e.IBV_ACCESS_REMOTE_WRITE, e.IBV_ACCESS_REMOTE_ATOMIC
        for granted in rights:
            alias = imported(self.far, self.export(region, local | granted), local)
            self.arm(alias, granted)
            for other in set(rights) - {granted}:
                with self.fails(errno.EACCES):
                    self.arm(alias, other)

    def test_revoking_the_export_fences_its_keys(self):
        region = self.owner.region(100)
        fd = self.export(region)
        alias = imported(self.far, fd)
        keys = self.arm(alias), self.arm(alias, many_uses=True)
        softhca.revoke_export(region.mr, fd)
        for key in keys:
            self.expect_refused(WRITE, key.span)
            self.expect_refused(READ, key.span)
            key.revoke()
            self.expect_ended(key, REVOKED)
            with self.fails(errno.EKEYREVOKED):
                self.arm(alias, ticket=key.ticket)

    def test_revoking_the_export_midway(self):
        a, b = self.tolerant_pair()
        region = self.owner.region(LONG)
        fd = self.export(region)
        key = self.arm(imported(self.far, fd))
        request = self.request(WRITE_IMM, key.span)
        a.post(request)
        self.assertTrue(eventually(lambda: region.at(0, MTU).actual == request.local.data[:MTU]))
        softhca.revoke_export(region.mr, fd)
        region.store(bytes(LONG))
        b.receive()
        a.sent(request, DENIED)
        self.expect_end(key, CUT_OFF, b)
