# SPDX-License-Identifier: GPL-2.0
"""Memory windows of both types, and invalidation."""

import errno

import pyverbs.enums as e
from pyverbs.base import inc_rkey
from pyverbs.mr import MWBind, MWBindInfo

from .endpoint import ERR, UC, next_completion
from .host import PATIENCE
from .memory import FULL_ACCESS, REMOTE_ACCESS, expect_bytes
from .requests import BIND, FETCH_ADD, LOCAL_INV, READ, SEND, SEND_INV, WRITE, Request
from .rig import Rig

# The window's rights count, not the region's.
BINDABLE = e.IBV_ACCESS_LOCAL_WRITE | e.IBV_ACCESS_MW_BIND
BIND_ERR = e.IBV_WC_MW_BIND_ERR
REFUSALS = {
    LOCAL_INV: (BIND_ERR, e.IBV_WC_LOC_PROT_ERR, e.IBV_WC_LOC_QP_OP_ERR),
    SEND_INV: (e.IBV_WC_REM_ACCESS_ERR, e.IBV_WC_REM_INV_REQ_ERR, e.IBV_WC_REM_OP_ERR),
}


class Windows:
    """What both types do. `b` owns the window, and `a` uses it."""

    def setUp(self):
        super().setUp()
        self.a, self.b = self.pair()
        self.region = self.far.region(5000, BINDABLE)
        self.inside = self.region.at(1000, 3000)
        self.window = self.far.window(self.kind)

    def expect_open(self, view, a=None):
        source = self.near.region(view.length)
        (a or self.a).run(Request(WRITE, source, view))
        expect_bytes(view, source.data)

    def expect_shut(self, view, opcode=WRITE, a=None):
        (a or self.a).run(Request(opcode, self.near.region(view.length), view, compare_add=1),
                          e.IBV_WC_REM_ACCESS_ERR)
        self.far.expect_events(e.IBV_EVENT_QP_ACCESS_ERR)

    def expect_failure(self, endpoint, request):
        """Devices differ in which status a refused invalidation gets."""
        endpoint.post(request)
        wc = next_completion(endpoint.send_cq)
        self.assertEqual(wc.wr_id, request.wr_id)
        self.assertIn(wc.status, REFUSALS[request.opcode])
        endpoint.expect_state(ERR)

    def afresh(self):
        self.a, self.b = self.pair()
        self.window = self.far.window(self.kind)

    def test_write_read_and_atomic(self):
        view = self.bind(self.inside)
        self.expect_open(view)
        into = self.near.region(2999)
        self.a.run(Request(READ, into, view.at(1, 2999)))
        expect_bytes(into, view.data[1:])
        view.at(8, 8).store(bytes(8))
        self.a.run(Request(FETCH_ADD, into.at(0, 8), view.at(8, 8), compare_add=(1 << 64) - 1))
        expect_bytes([into.at(0, 8), view.at(8, 8)], bytes(8) + b"\xff" * 8)

    def test_outside_the_window_inside_the_region(self):
        for opcode, offset, length in ((WRITE, -1, 8), (WRITE, 0, 3001), (READ, 2993, 8),
                                       (FETCH_ADD, 3000, 8)):
            with self.subTest(opcode=opcode, offset=offset):
                self.afresh()
                self.expect_shut(self.bind(self.inside).at(offset, length), opcode)

    def test_without_the_right(self):
        self.inside = self.far.region(64, FULL_ACCESS)
        for opcode, right in ((WRITE, e.IBV_ACCESS_REMOTE_WRITE), (READ, e.IBV_ACCESS_REMOTE_READ),
                              (FETCH_ADD, e.IBV_ACCESS_REMOTE_ATOMIC)):
            with self.subTest(opcode=opcode):
                self.afresh()
                self.expect_shut(self.bind(self.inside, REMOTE_ACCESS & ~right).at(0, 8), opcode)

    def test_unbound_window_opens_nothing(self):
        self.expect_shut(self.inside.keyed(self.window.rkey))

    def test_deallocation_shuts_it(self):
        view = self.bind(self.inside)
        self.expect_open(view)
        self.window.close()
        self.expect_shut(view)

    def test_key_is_no_lkey(self):
        self.b.run(Request(SEND, self.bind(self.inside)), e.IBV_WC_LOC_PROT_ERR)

    def test_bound_region_stays_registered(self):
        view = self.bind(self.inside)
        with self.refused(errno.EBUSY):
            self.region.mr.close()
        self.expect_open(view)
        self.window.close()
        self.region.mr.close()

    def test_invalid_binds(self):
        spans = {
            "past the end": self.region.at(1, 5000),
            "before the start": self.region.at(-1, 10),
            "length wraps": self.region.at(10, (1 << 64) - 5),
            "region not bindable": self.far.region(8, FULL_ACCESS & ~e.IBV_ACCESS_MW_BIND),
            "writes to a read-only region": self.far.region(8, e.IBV_ACCESS_MW_BIND),
        }
        for why, span in spans.items():
            with self.subTest(why):
                self.afresh()
                self.bind(span, status=BIND_ERR)
                self.b.expect_state(ERR)
        for span in spans.values():
            span.mr.close()

    def test_qp_of_another_pd_cannot_bind(self):
        self.a, self.b = self.pair(far={"pd": self.far.other_pd()})
        self.bind(self.inside, status=BIND_ERR)
        self.region.mr.close()

    def test_on_uc(self):
        self.a, self.b = self.pair(UC)
        view, source = self.bind(self.inside), self.near.region(3000)
        self.a.run(Request(WRITE, source, view))
        self.a.run(Request(WRITE, source, view.at(1, 3000)))
        self.deliver(self.a, self.b)
        expect_bytes(view, source.data)


class Type1(Windows, Rig):
    kind = e.IBV_MW_TYPE_1

    def bind(self, span, access=REMOTE_ACCESS, status=e.IBV_WC_SUCCESS):
        request = Request(BIND)
        info = MWBindInfo(span.mr, span.addr, span.length, access)
        self.b.qp.bind_mw(self.window, MWBind(info, request.flags, request.wr_id))
        self.b.sent(request, status)
        return span.keyed(self.window.rkey)

    def test_any_qp_of_the_pd_may_use_it(self):
        view = self.bind(self.inside)
        self.b.qp.close()
        self.expect_open(view, self.pair()[0])
        self.expect_shut(view, a=self.pair(far={"pd": self.far.other_pd()})[0])

    def test_binding_again_moves_it(self):
        old = self.bind(self.inside)
        new = self.bind(self.far.region(100, BINDABLE))
        self.assertNotEqual(old.rkey, new.rkey)
        self.expect_open(new)
        self.expect_shut(new.keyed(old.rkey))
        self.region.mr.close()

    def test_bind_of_no_bytes_unbinds(self):
        self.bind(self.inside)
        key = self.bind(self.inside.at(0, 0)).rkey
        self.expect_shut(self.inside.keyed(key))
        self.region.mr.close()

    def test_cannot_be_invalidated(self):
        view = self.bind(self.inside)
        self.expect_failure(self.b, Request(LOCAL_INV, invalidate=view.rkey))
        self.expect_open(view, self.pair()[0])


class Type2PostSend(Windows, Rig):
    kind = e.IBV_MW_TYPE_2

    def bind_request(self, span, access=REMOTE_ACCESS):
        return Request(BIND, remote=span.keyed(inc_rkey(self.window.rkey)), window=self.window,
                       window_access=access)

    def bind(self, span, access=REMOTE_ACCESS, status=e.IBV_WC_SUCCESS):
        request = self.bind_request(span, access)
        self.b.run(request, status)
        return request.remote

    def test_bind_and_send_in_one_post(self):
        bind, send, wr_id = self.bind_request(self.inside), Request(SEND), self.a.receive()
        self.b.post(bind, send)
        self.a.received(wr_id)
        self.expect_open(bind.remote)
        self.b.sent(bind)
        self.b.sent(send)

    def test_only_its_own_qp_may_use_it(self):
        view = self.bind(self.inside)
        self.expect_shut(view, a=self.pair()[0])
        self.expect_open(view)

    def test_zero_based(self):
        view = self.bind(self.inside, REMOTE_ACCESS | e.IBV_ACCESS_ZERO_BASED)
        source = self.near.region(100)
        self.a.run(Request(WRITE, source, view.at(2900 - view.addr, 100)))
        expect_bytes(view.at(2900, 100), source.data)
        self.expect_shut(view.at(2901 - view.addr, 100))

    def test_cannot_be_bound_twice(self):
        self.bind(self.inside)
        self.bind(self.inside, status=BIND_ERR)

    def test_region_of_another_pd(self):
        self.bind(self.far.region(8, BINDABLE, self.far.other_pd()), status=BIND_ERR)

    def test_local_invalidation(self):
        view = self.bind(self.inside)
        self.expect_open(view)
        self.b.run(Request(LOCAL_INV, invalidate=view.rkey))
        self.expect_shut(view)
        self.region.mr.close()

    def test_binding_again_after_invalidation(self):
        for span in (self.inside, self.far.region(64, BINDABLE), self.region):
            view = self.bind(span)
            self.expect_open(view)
            self.b.run(Request(LOCAL_INV, invalidate=view.rkey))

    def test_remote_invalidation(self):
        for size in (0, 3000):
            with self.subTest(size=size):
                self.afresh()
                view = self.bind(self.inside)
                source, into = self.near.region(size), self.far.region(size)
                wr_id = self.b.receive(into)
                self.a.run(Request(SEND_INV, source, invalidate=view.rkey))
                self.b.received(wr_id, byte_len=size, wc_flags=e.IBV_WC_WITH_INV,
                                imm_data=view.rkey)
                expect_bytes(into, source.data)
                self.expect_shut(view)
        self.region.mr.close()

    def test_invalidation_needs_the_whole_key(self):
        view = self.bind(self.inside)
        self.expect_failure(self.b, Request(LOCAL_INV, invalidate=view.rkey ^ 0x80))
        with self.refused(errno.EBUSY):
            self.region.mr.close()

    def test_another_connection_cannot_invalidate_it(self):
        view = self.bind(self.inside)
        self.expect_send_with_invalidate_to_fail(view.rkey)
        self.expect_open(view)

    def test_region_cannot_be_invalidated(self):
        target = self.far.region(64)
        self.expect_failure(self.pair()[1], Request(LOCAL_INV, invalidate=target.rkey))
        self.expect_send_with_invalidate_to_fail(target.rkey)
        self.expect_open(target)

    def expect_send_with_invalidate_to_fail(self, key):
        a, b = self.pair()
        wr_id = b.receive()
        self.expect_failure(a, Request(SEND_INV, invalidate=key))
        wc = next_completion(b.recv_cq)
        self.assertEqual(wc.wr_id, wr_id)
        self.assertNotEqual(wc.status, e.IBV_WC_SUCCESS)
        b.expect_state(ERR)
        # The responder tells its owner in the receive's status, or flushes that and raises this.
        if wc.status == e.IBV_WC_WR_FLUSH_ERR:
            self.assertIn(self.far.next_event(PATIENCE),
                          (e.IBV_EVENT_QP_ACCESS_ERR, e.IBV_EVENT_QP_REQ_ERR))


class Type2Builders(Type2PostSend):
    builders = True

    def test_owner_chooses_the_low_byte_of_the_key(self):
        for low in (0x00, 0xFF, 0x5A):
            view = self.inside.keyed(self.window.rkey & ~0xFF | low)
            self.b.run(Request(BIND, remote=view, window=self.window, window_access=REMOTE_ACCESS))
            self.expect_open(view)
            self.b.run(Request(LOCAL_INV, invalidate=view.rkey))


class QpLifetime(Rig):
    """Not through ibv_wr_bind_mw(), after which pyverbs frees the window with the QP."""

    def test_destroying_the_qp_unbinds_its_windows(self):
        _, b = self.pair()
        regions = [self.far.region(64, BINDABLE) for _ in range(3)]
        windows = [self.far.window(e.IBV_MW_TYPE_2) for _ in regions]
        for region, window in zip(regions, windows, strict=True):
            b.run(Request(BIND, remote=region, window=window, window_access=REMOTE_ACCESS))
        b.qp.close()
        for region in regions:
            region.mr.close()

        a, b = self.pair()
        source = self.near.region(64)
        view = self.far.region(64, BINDABLE).keyed(inc_rkey(windows[0].rkey))
        b.run(Request(BIND, remote=view, window=windows[0], window_access=REMOTE_ACCESS))
        a.run(Request(WRITE, source, view))
        expect_bytes(view, source.data)
