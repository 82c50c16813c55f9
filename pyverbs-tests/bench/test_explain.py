# SPDX-License-Identifier: GPL-2.0
"""The explanations that examples/mistakes doesn't reach, and who may read them."""

import contextlib
import ctypes
import errno
import os
import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pyverbs.enums as e
from pyverbs.cq import CQ
from pyverbs.pyverbs_error import PyverbsRDMAError

from own.endpoint import ERR, INIT, RC, REQUIRED, RTR, RTS, UC, UD, Endpoint, Shape
from own.host import Host, eventually
from own.processes import Process
from own.requests import BIND, FETCH_ADD, LOCAL_INV, READ, SEND, WRITE, Request

from .explained import EXPLAIN, ExplainedRig, Row, read_rows, setting

BAD_KEY = 0xDEAD_BE00
NO_QP = 0xABCDE
# The QP gives up within a few milliseconds.
IMPATIENT = {"timeout": 10, "retry_cnt": 1}


class Errors(ExplainedRig):
    def fails(self, endpoint, request, status, *phrases):
        endpoint.run(request, getattr(e, f"IBV_WC_{status}"))
        return self.expect_row(f"completion/{status}", *phrases, qp=endpoint.qpn,
                               request=request.wr_id)

    def refused_by_peer(self, request, status, event, *phrases, **connection):
        a, b = self.pair(**connection)
        self.fails(a, request, status, *phrases)
        self.far.expect_events(getattr(e, f"IBV_EVENT_{event}"))
        self.expect_row(f"event/{event}", *phrases, qp=b.qpn)

    def test_unknown_rkey(self):
        request = Request(READ, self.near.region(8), self.far.region(8).keyed(BAD_KEY))
        self.refused_by_peer(request, "REM_ACCESS_ERR", "QP_ACCESS_ERR", hex(BAD_KEY))

    def test_rkey_of_another_pd(self):
        target = self.far.region(8, pd=self.far.other_pd())
        self.refused_by_peer(Request(WRITE, self.near.region(8), target), "REM_ACCESS_ERR",
                             "QP_ACCESS_ERR", hex(target.rkey), "PD")

    def test_before_the_region(self):
        target = self.far.region(100).at(-24, 50)
        self.refused_by_peer(Request(READ, self.near.region(50), target), "REM_ACCESS_ERR",
                             "QP_ACCESS_ERR", "READ of 50 bytes", "24 bytes before")

    def test_misaligned_atomic(self):
        target = self.far.region(16).at(4, 8)
        self.refused_by_peer(Request(FETCH_ADD, self.near.region(8), target), "REM_INV_REQ_ERR",
                             "QP_REQ_ERR", hex(target.addr), "8")

    def test_past_the_local_region(self):
        source = self.near.region(100).at(0, 107)
        self.fails(self.pair()[0], Request(SEND, source), "LOC_PROT_ERR",
                   f"7 bytes past region {source.lkey:#x}")

    def test_read_into_a_read_only_region(self):
        into = self.near.region(8, 0)
        self.fails(self.pair()[0], Request(READ, into, self.far.region(8)), "LOC_PROT_ERR",
                   hex(into.lkey), "LOCAL_WRITE")

    def test_receive_too_short(self):
        a, b = self.pair()
        into = self.far.region(99)
        wr_id = b.receive(into)
        self.fails(a, Request(SEND, self.near.region(123)), "REM_INV_REQ_ERR", "99", "123")
        b.received(wr_id, e.IBV_WC_LOC_LEN_ERR)
        self.expect_row("completion/LOC_LEN_ERR", "99", "123", qp=b.qpn, request=wr_id)
        into.allow_any()

    def test_receive_with_a_bad_lkey(self):
        a, b = self.pair()
        wr_id = b.receive(self.far.region(8).keyed(BAD_KEY))
        self.fails(a, Request(SEND, self.near.region(8)), "REM_OP_ERR", hex(BAD_KEY))
        b.received(wr_id, e.IBV_WC_LOC_PROT_ERR)
        self.expect_row("completion/LOC_PROT_ERR", hex(BAD_KEY), qp=b.qpn, request=wr_id)

    def test_datagram_longer_than_the_mtu(self):
        mtu = 128 << self.near.context.query_port(1).active_mtu
        self.fails(self.pair(UD)[0], Request(SEND, self.near.region(mtu + 1)), "LOC_LEN_ERR",
                   str(mtu + 1), str(mtu), "MTU")

    def test_opcode_of_another_service(self):
        self.fails(self.pair(UC)[0], Request(READ, self.near.region(8), self.far.region(8)),
                   "LOC_QP_OP_ERR", "READ", "UC")

    def test_read_without_max_dest_rd_atomic(self):
        self.refused_by_peer(Request(READ, self.near.region(8), self.far.region(8)),
                             "REM_INV_REQ_ERR", "QP_REQ_ERR", "max_dest_rd_atomic", "is 0",
                             max_dest_rd_atomic=0)

    def test_path_mtus_differ(self):
        for opcode, status, phrase in ((WRITE, "REM_INV_REQ_ERR", "path_mtu is 256"),
                                       (READ, "BAD_RESP_ERR", "MTU is 1024")):
            a, b = self.endpoint(self.near), self.endpoint(self.far)
            a.connect(b)
            b.connect(a, path_mtu=e.IBV_MTU_256)
            self.fails(a, Request(opcode, self.near.region(1000), self.far.region(1000)), status,
                       phrase)
        self.far.expect_events(e.IBV_EVENT_QP_REQ_ERR)

    def test_bind_without_the_right(self):
        region = self.near.region(8, e.IBV_ACCESS_LOCAL_WRITE)
        bind = Request(BIND, remote=region, window=self.near.window(e.IBV_MW_TYPE_2),
                       window_access=e.IBV_ACCESS_REMOTE_READ)
        self.fails(self.pair()[0], bind, "MW_BIND_ERR", hex(region.lkey), "MW_BIND")

    def test_invalidating_an_unknown_key(self):
        self.fails(self.pair()[0], Request(LOCAL_INV, invalidate=BAD_KEY), "MW_BIND_ERR",
                   hex(BAD_KEY))

    def test_wrong_dest_qp_num(self):
        a = self.endpoint(self.near)
        a.connect(a, dest_qp_num=NO_QP, **IMPATIENT)
        self.fails(a, Request(SEND), "RETRY_EXC_ERR", f"QP {NO_QP}", "in 2 tries")
        # Only the local link knows who sent it.
        whose = {"pid": 0, "comm": "kernel", "qp": 0} if self.wire else {"qp": a.qpn}
        self.expect_row("drop/DROPPED", f"QP {NO_QP}", "no such QP", **whose)

    def test_flushes_are_counted_in_one_row(self):
        a, _ = self.pair()
        wr_ids = [a.receive() for _ in range(5)]
        a.move(ERR)
        for wr_id in wr_ids:
            a.received(wr_id, e.IBV_WC_WR_FLUSH_ERR)
        self.expect_row("completion/WR_FLUSH_ERR", "ibv_modify_qp", qp=a.qpn, count=5)

    def test_flush_after_an_error(self):
        a, _ = self.pair()
        wr_id = a.receive()
        a.run(Request(SEND, self.near.region(8).keyed(BAD_KEY)), e.IBV_WC_LOC_PROT_ERR)
        a.received(wr_id, e.IBV_WC_WR_FLUSH_ERR)
        self.expect_row("completion/WR_FLUSH_ERR", "earlier error", qp=a.qpn, request=wr_id)

    def test_overrun_fails_the_qp(self):
        cq = CQ(self.near.context, 3)
        a, _ = self.pair(near={"send_cq": cq})
        requests = [Request(WRITE, (), self.far.region(0)) for _ in range(cq.cqe + 1)]
        a.post(*requests)
        self.near.expect_events(e.IBV_EVENT_CQ_ERR, e.IBV_EVENT_QP_FATAL)
        self.expect_row("event/CQ_ERR", str(cq.cqe))
        self.expect_row("event/QP_FATAL", "CQ", qp=a.qpn)
        for request in requests[:-1]:
            a.sent(request)

    def test_injected_status(self):
        a, _ = self.pair()
        with setting("faults", f"status=@1 qp={a.qpn}"):
            self.fails(a, Request(SEND), "GENERAL_ERR", "injected")

    def test_injected_fatal_errors(self):
        a, b = self.pair()
        with setting("faults", f"fatal=qp qp={a.qpn}"):
            self.near.expect_events(e.IBV_EVENT_QP_FATAL)
        self.expect_row("event/QP_FATAL", "injected", qp=a.qpn)
        with setting("faults", "fatal=device"):
            self.near.expect_events(e.IBV_EVENT_DEVICE_FATAL)
            self.far.expect_events(e.IBV_EVENT_DEVICE_FATAL, e.IBV_EVENT_QP_FATAL)
        self.expect_row("event/DEVICE_FATAL", "injected", qp=0)
        self.expect_row("event/QP_FATAL", "injected", qp=b.qpn)

    def test_datagram_without_a_receive(self):
        a, b = self.pair(UD)
        for _ in range(3):
            a.run(Request(SEND))
        self.expect_row("drop/DROPPED", "no receive", qp=b.qpn, count=3)

    def test_uc_write_with_a_bad_rkey(self):
        a, b = self.pair(UC)
        a.run(Request(WRITE, self.near.region(8), self.far.region(8).keyed(BAD_KEY)))
        self.expect_row("drop/DROPPED", hex(BAD_KEY), qp=b.qpn)

    def test_packet_of_another_service(self):
        a, b = self.endpoint(self.near, qp_type=UC), self.endpoint(self.far)
        a.connect(b)
        b.connect(a)
        a.run(Request(SEND))
        self.expect_row("drop/DROPPED", "UC", "RC", qp=b.qpn)

    def test_packet_from_another_address(self):
        self.far.ip_version = 6
        a, b = self.pair(UC)
        a.run(Request(SEND))
        self.expect_row("drop/DROPPED", f"from {self.device.gid(4).address.ipv4_mapped}",
                        f"connects {self.device.gid(6).address}", qp=b.qpn)

    def test_corrupt_packet(self):
        a, b = self.pair(UC)
        with setting("faults", f"corrupt=@1 qp={a.qpn}"):
            a.run(Request(SEND, self.near.region(100)))
            self.expect_row("drop/DROPPED", "ICRC", qp=b.qpn)

    def test_success_has_no_row(self):
        self.deliver(*self.pair())
        self.assertEqual(self.rows(pid=os.getpid()), [])


class ErrorsOnTheWire(Errors):
    wire = True


class Modify(ExplainedRig):
    def expect_refused(self, states, state, mask, *phrases, what="EINVAL", **changes):
        a = self.endpoint(self.near)
        a.connect(a, states)
        with self.refused(getattr(errno, what)):
            a.move(state, mask, **a.connection(a, **changes))
        self.expect_row(f"modify/{what}", *phrases, qp=a.qpn, request=None)

    def test_skipped_state(self):
        self.expect_refused([INIT], RTS, REQUIRED[RC][RTS], "INIT", "RTS")

    def test_several_missing(self):
        self.expect_refused([], INIT, e.IBV_QP_PORT, "IBV_QP_PKEY_INDEX", "IBV_QP_ACCESS_FLAGS")

    def test_attribute_too_many(self):
        self.expect_refused([], INIT, REQUIRED[RC][INIT] | e.IBV_QP_SQ_PSN,
                            "IBV_QP_SQ_PSN")

    def test_out_of_range(self):
        for states, state, name, value in (
                ([], INIT, "pkey_index", 3), ([INIT], RTR, "min_rnr_timer", 32),
                ([INIT], RTR, "path_mtu", 9), ([INIT], RTR, "max_dest_rd_atomic", 129),
                ([INIT, RTR], RTS, "timeout", 32), ([INIT, RTR], RTS, "retry_cnt", 8),
                ([INIT, RTR], RTS, "rnr_retry", 8), ([INIT, RTR], RTS, "max_rd_atomic", 129)):
            with self.subTest(name):
                self.expect_refused(states, state, REQUIRED[RC][state], name, str(value),
                                    **{name: value})

    def test_wrong_current_state(self):
        self.expect_refused([INIT, RTR], RTS, REQUIRED[RC][RTS] | e.IBV_QP_CUR_STATE,
                            "cur_qp_state", "RTR", cur_qp_state=INIT)


class ModifyInCore(ExplainedRig):
    """ib_core refuses these before the driver sees them, so the provider has to tell it."""

    expect_refused = Modify.expect_refused

    def test_alternate_path(self):
        self.expect_refused([INIT], RTR, REQUIRED[RC][RTR] | e.IBV_QP_ALT_PATH, "alternate path",
                            alt_ah_attr=self.near.path(), alt_port_num=1)

    def test_port(self):
        self.expect_refused([], INIT, REQUIRED[RC][INIT], "port_num is 2", port_num=2)

    def test_path(self):
        for name, value, what in (("is_global", 0, "EINVAL"), ("sgid_index", 99, "ENODATA")):
            path = self.near.path()
            setattr(path, name, value)
            self.expect_refused([INIT], RTR, REQUIRED[RC][RTR], f"{name} is {value}", what=what,
                                ah_attr=path)


def cause_an_error(host):
    a = host.keep(Endpoint(host, Shape()))
    with contextlib.suppress(PyverbsRDMAError):
        a.move(RTS)
    return a.qpn


class File(ExplainedRig):
    def process(self, work):
        return self.enterContext(contextlib.closing(Process(work)))

    def test_reading_on_gives_newer_rows(self):
        with open(EXPLAIN, "rb", buffering=0) as file:
            file.read()
            start = time.time_ns()
            qpn = cause_an_error(self.near)
            end = time.time_ns()
            (row,) = map(Row.parse, file.read().decode().splitlines())
        self.assertEqual((row.qp, row.pid, row.uid, row.count), (qpn, os.getpid(), 0, 1))
        self.assertEqual(row.comm, Path("/proc/self/comm").read_text().strip())
        self.assertTrue(start <= row.time <= end, (start, row.time, end))

    def test_the_last_256_are_kept(self):
        a = self.endpoint(self.near)
        for index in range(1, 301):
            with self.refused(errno.EINVAL):
                a.move(INIT, REQUIRED[RC][INIT], port_num=1, pkey_index=index)
        rows = self.rows(qp=a.qpn)
        self.assertEqual(len(rows), 256)
        self.assertTrue(rows[0].says("45") and rows[-1].says("300"), (rows[0], rows[-1]))

    def test_name_with_control_bytes(self):
        def work(line):
            set_name = 15
            ctypes.CDLL(None).prctl(set_name, b"a\n\x1b[2J \\\xff")
            line.send(cause_an_error(Host(self.device)))

        process = self.process(work)
        qpn = process.receive()
        process.finish()
        row = self.expect_row("modify/EINVAL", pid=process.pid, qp=qpn)
        self.assertTrue(row.comm.isprintable(), row)
        self.assertEqual(row.comm.encode().decode("unicode_escape"), "a\n\x1b[2J \\\xff")

    def user(self, uid, act):
        """A process of that user, which connects a QP, acts, and then tells what it can read."""
        def work(line):
            os.setgroups([])
            os.setgid(uid)
            os.setuid(uid)
            host = Host(self.device)
            endpoint, region = Endpoint(host, Shape()), host.region(100)
            line.send(SimpleNamespace(qpn=endpoint.qpn, addr=region.addr, rkey=region.rkey))
            peer = line.receive()
            endpoint.connect(peer)
            line.send()
            line.receive()
            act(endpoint, region, replace(region, addr=peer.addr, rkey=peer.rkey))
            line.send(eventually(lambda: read_rows(self.last_seq)))

        return self.process(work)

    def overshoot(self, *uids):
        """What the writer and the target can read after a WRITE that ends 37 bytes too far."""
        def write(endpoint, source, target):
            endpoint.run(Request(WRITE, source, target.at(37, 100)), e.IBV_WC_REM_ACCESS_ERR)

        def suffer(endpoint, *_):
            endpoint.host.expect_events(e.IBV_EVENT_QP_ACCESS_ERR)

        users = self.user(uids[0], write), self.user(uids[1], suffer)
        for user, peer in zip(users, [user.receive() for user in users][::-1]):
            user.send(peer)
            user.receive()
        users[0].send()
        seen = [users[0].receive()]
        users[1].send()
        seen.append(users[1].receive())
        for user in users:
            user.finish()
        return seen

    def test_users_see_only_their_own(self):
        cause_an_error(self.near)
        (writer,), (target,) = self.overshoot(1001, 1002)
        self.assertEqual((writer.uid, writer.what), (1001, "REM_ACCESS_ERR"))
        self.assertEqual((target.uid, target.what), (1002, "QP_ACCESS_ERR"))
        self.assertTrue(target.says("37 bytes past"), target)
        self.assertFalse(writer.says("37") or writer.says("past"), writer)
        self.assertEqual({row.uid for row in self.rows()}, {0, 1001, 1002})

    def test_one_user_is_told_its_peers_cause(self):
        rows, _ = self.overshoot(1003, 1003)
        (writer,) = [row for row in rows if row.what == "REM_ACCESS_ERR"]
        self.assertTrue(writer.says("37 bytes past"), writer)


class FileOnTheWire(ExplainedRig):
    wire = True
    process, user, overshoot = File.process, File.user, File.overshoot
    test_users_see_only_their_own = File.test_users_see_only_their_own
