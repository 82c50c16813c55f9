# SPDX-License-Identifier: GPL-2.0
"""The states of a QP, the ways between them, and what each lets through."""

import errno

import pyverbs.enums as e

from .endpoint import (CONNECTION, ERR, INIT, MTU, QKEY, RC, REQUIRED, RESET, RTR, RTS, SQD, SQE,
                       TYPE_NAMES, UC, UD)
from .memory import expect_bytes
from .requests import READ, SEND, WRITE, Request
from .rig import Rig

STATES = (RESET, INIT, RTR, RTS, SQD, SQE, ERR)
LEGAL = {
    RESET: {RESET, INIT},
    INIT: {RESET, ERR, INIT, RTR},
    RTR: {RESET, ERR, RTS},
    RTS: {RESET, ERR, RTS, SQD},
    SQD: {RESET, ERR, RTS, SQD},
    SQE: {RESET, ERR, RTS},
    ERR: {RESET, ERR},
}
WAY_UP = {INIT: RESET, RTR: INIT, RTS: RTR}
NOTIFY = {"mask": e.IBV_QP_EN_SQD_ASYNC_NOTIFY, "en_sqd_async_notify": 1}


class Transitions(Rig):
    def enter(self, a, state):
        a.move(RESET)
        a.connect(a, STATES[1:min(state, RTS) + 1])
        if state == SQE:
            a.run(Request(SEND, self.near.region(1).keyed(0)), e.IBV_WC_LOC_PROT_ERR)
        elif state in (SQD, ERR):
            a.move(state)
        a.expect_state(state)

    def try_all(self, qp_type):
        a = self.endpoint(self.near, qp_type=qp_type)
        values = a.connection(a)
        for old in STATES:
            # An RC QP never gets there: its errors lead to the error state.
            if (qp_type, old) == (RC, SQE):
                continue
            self.enter(a, old)
            for new in STATES:
                with self.subTest(old=old, new=new):
                    mask = REQUIRED[qp_type][new] if WAY_UP.get(new) == old else 0
                    if new in LEGAL[old]:
                        a.move(new, mask, **values)
                        self.assertEqual(a.state, new)
                        self.enter(a, old)
                    else:
                        with self.refused(errno.EINVAL):
                            a.move(new, REQUIRED[qp_type].get(new, 0), **values)
                        self.assertEqual(a.state, old)

    def test_rc(self):
        self.try_all(RC)

    def test_uc(self):
        self.try_all(UC)

    def test_ud(self):
        self.try_all(UD)

    def test_each_required_attribute(self):
        for qp_type, masks in REQUIRED.items():
            a = self.endpoint(self.near, qp_type=qp_type)
            values = a.connection(a)
            for state, mask in masks.items():
                for bit in (1 << shift for shift in range(32) if mask >> shift & 1):
                    with self.subTest(TYPE_NAMES[qp_type], state=state, bit=bit):
                        with self.refused(errno.EINVAL):
                            a.move(state, mask & ~bit, **values)
                        self.assertEqual(a.state, WAY_UP[state])
                a.move(state, mask, **values)

    def test_bad_values_change_nothing(self):
        limits = self.near.context.query_device()
        bad = {
            INIT: {"port_num": 2, "pkey_index": limits.max_pkeys},
            RTR: {"path_mtu": e.IBV_MTU_4096 + 1, "max_dest_rd_atomic": limits.max_qp_rd_atom + 1,
                  "min_rnr_timer": 32},
            RTS: {"timeout": 32, "max_rd_atomic": limits.max_qp_init_rd_atom + 1,
                  "retry_cnt": 8, "rnr_retry": 8},
        }
        a = self.endpoint(self.near)
        for state, values in bad.items():
            for name, value in values.items():
                with self.subTest(name):
                    self.enter(a, WAY_UP[state])
                    with self.refused(errno.EINVAL):
                        a.connect(a, [state], **{name: value})
                    self.assertEqual(a.state, WAY_UP[state])
                    a.connect(a, STATES[state:RTS + 1])
                    self.deliver(a, a)

    def test_query_returns_what_was_set(self):
        changes = {"path_mtu": e.IBV_MTU_512, "rq_psn": 0xABCDEF, "sq_psn": 0x123456,
                   "timeout": 19, "retry_cnt": 5, "rnr_retry": 3, "min_rnr_timer": 9,
                   "max_rd_atomic": 2, "max_dest_rd_atomic": 8,
                   "qp_access_flags": e.IBV_ACCESS_REMOTE_READ}
        a, b = self.pair(near={"signal_all": True}, **changes)
        attr, init = a.qp.query(e.IBV_QP_STATE | e.IBV_QP_CAP | sum(REQUIRED[RC].values()))
        wanted = {**changes, "dest_qp_num": b.qpn, "port_num": CONNECTION["port_num"]}
        self.assertEqual({name: getattr(attr, name) for name in wanted}, wanted)
        self.assertEqual(attr.ah_attr.dgid, self.near.path().dgid)
        self.assertEqual(attr.ah_attr.sgid_index, self.near.path().sgid_index)
        self.assertEqual(str(init.cap), str(a.cap))
        self.assertTrue(init.sq_sig_all)
        self.assertEqual(self.pair(UD)[0].qp.query(e.IBV_QP_QKEY)[0].qkey, QKEY)

    def test_rights_can_be_withdrawn_in_rts(self):
        a, b = self.pair()
        source, target = self.near.region(8), self.far.region(8)
        a.run(Request(WRITE, source, target))
        expect_bytes(target, source.data)
        b.move(RTS, e.IBV_QP_ACCESS_FLAGS, qp_access_flags=e.IBV_ACCESS_REMOTE_READ)
        a.run(Request(WRITE, self.near.region(8), target), e.IBV_WC_REM_INV_REQ_ERR)
        self.far.expect_events(e.IBV_EVENT_QP_REQ_ERR)


class BeforeRts(Rig):
    def test_receives_posted_in_init_wait_for_rtr(self):
        for qp_type in (UC, UD):
            with self.subTest(TYPE_NAMES[qp_type]):
                a = self.endpoint(self.near, qp_type=qp_type)
                b = self.endpoint(self.far, qp_type=qp_type)
                a.connect(b)
                b.connect(a, [INIT])
                source, into = self.near.region(9), self.far.region(b.headroom + 9)
                wr_id = b.receive(into)
                a.run(Request(SEND, self.near.region(9)))
                b.expect_idle(0.2)
                b.connect(a, [RTR, RTS])
                a.run(Request(SEND, source))
                self.expect_message(b, wr_id, into, source.data)

    def test_first_packet_in_rtr_raises_comm_est_once(self):
        for qp_type in (RC, UC):
            with self.subTest(TYPE_NAMES[qp_type]):
                a = self.endpoint(self.near, qp_type=qp_type)
                b = self.endpoint(self.far, qp_type=qp_type)
                for _ in range(2):
                    a.connect(b)
                    b.connect(a, [INIT, RTR])
                    self.far.expect_no_event(0)
                    self.deliver(a, b, 3 * MTU)
                    self.far.expect_events(e.IBV_EVENT_COMM_EST)
                    self.deliver(a, b)
                    self.far.expect_no_event()
                    self.assertEqual(b.state, RTR)
                    a.move(RESET)
                    b.move(RESET)

    def test_rtr_answers_reads(self):
        a, b = self.endpoint(self.near), self.endpoint(self.far)
        a.connect(b)
        b.connect(a, [INIT, RTR])
        into, source = self.near.region(5000), self.far.region(5000)
        a.run(Request(READ, into, source))
        self.far.expect_events(e.IBV_EVENT_COMM_EST)
        expect_bytes(into, source.data)


class Draining(Rig):
    def test_holds_sends_and_takes_receives(self):
        for qp_type in (RC, UC, UD):
            with self.subTest(TYPE_NAMES[qp_type]):
                a, b = self.pair(qp_type)
                a.move(SQD, **NOTIFY)
                self.near.expect_events(e.IBV_EVENT_SQ_DRAINED)
                request, into = Request(SEND, self.near.region(9)), self.far.region(b.headroom + 9)
                wr_id = b.receive(into)
                a.post(request)
                self.deliver(b, a)
                a.expect_idle()
                b.expect_idle(0)
                a.move(RTS)
                a.sent(request)
                self.expect_message(b, wr_id, into, request.local.data)

    def test_event_waits_for_what_has_begun(self):
        a, b = self.pair()
        begun, held = Request(SEND), Request(SEND)
        a.post(begun)
        a.expect_idle()
        a.move(SQD, **NOTIFY)
        a.post(held)
        self.near.expect_no_event()
        self.assertTrue(a.qp.query(e.IBV_QP_STATE)[0].sq_draining)

        first, second = b.receive(), b.receive()
        a.sent(begun)
        b.received(first)
        self.near.expect_events(e.IBV_EVENT_SQ_DRAINED)
        self.assertFalse(a.qp.query(e.IBV_QP_STATE)[0].sq_draining)
        a.expect_idle()
        a.move(RTS)
        a.sent(held)
        b.received(second)

    def test_no_event_unless_asked_for(self):
        a, _ = self.pair()
        a.move(SQD)
        self.near.expect_no_event()

    def test_attributes_change_once_drained(self):
        a, b = self.pair()
        a.move(SQD, **NOTIFY)
        self.near.expect_events(e.IBV_EVENT_SQ_DRAINED)
        a.move(SQD, e.IBV_QP_RNR_RETRY, rnr_retry=0)
        a.move(RTS)
        self.deliver(a, b)
        a.run(Request(SEND), e.IBV_WC_RNR_RETRY_EXC_ERR)


class Recovery(Rig):
    def test_send_queue_error_spares_receives(self):
        for qp_type in (UC, UD):
            with self.subTest(TYPE_NAMES[qp_type]):
                a, b = self.pair(qp_type)
                source, into = self.far.region(9), self.near.region(a.headroom + 9)
                wr_id = a.receive(into)
                bad, behind = Request(SEND, self.near.region(8).keyed(0)), Request(SEND, flags=0)
                a.post(bad, behind)
                a.sent(bad, e.IBV_WC_LOC_PROT_ERR)
                a.sent(behind, e.IBV_WC_WR_FLUSH_ERR)
                a.expect_state(SQE)
                a.run(Request(SEND), e.IBV_WC_WR_FLUSH_ERR)
                b.run(Request(SEND, source))
                self.expect_message(a, wr_id, into, source.data)
                a.move(RTS)
                self.deliver(a, b)

    def test_reset_forgets_posted_requests(self):
        for qp_type in (RC, UC, UD):
            with self.subTest(TYPE_NAMES[qp_type]):
                a, b = self.pair(qp_type)
                self.deliver(a, b)
                self.deliver(b, a)
                a.move(SQD)
                a.post(Request(SEND), Request(SEND))
                a.receive(self.near.region(200))
                a.move(RESET)
                other = self.endpoint(self.far, qp_type=qp_type)
                a.connect(other, sq_psn=5, rq_psn=77)
                other.connect(a, sq_psn=77, rq_psn=5)
                self.deliver(a, other)
                self.deliver(other, a)

    def test_reset_in_the_midst_of_retries(self):
        a, b = self.pair()
        a.post(Request(SEND, self.near.region(3 * MTU)))
        a.expect_idle()
        a.move(RESET)
        b.move(RESET)
        a.connect(b, sq_psn=9, rq_psn=9)
        b.connect(a, sq_psn=9, rq_psn=9)
        self.deliver(a, b)

    def test_reuse_after_errors(self):
        a, b = self.pair()
        for _ in range(3):
            a.run(Request(READ, self.near.region(8), self.far.region(8).keyed(0)),
                  e.IBV_WC_REM_ACCESS_ERR)
            self.far.expect_events(e.IBV_EVENT_QP_ACCESS_ERR)
            a.move(RESET)
            b.move(RESET)
            a.connect(b)
            b.connect(a)
            self.deliver(a, b, 3 * MTU)
            self.deliver(b, a)
