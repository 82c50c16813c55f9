# SPDX-License-Identifier: GPL-2.0
"""Counters, tracepoints, and the state that `rdma resource` shows."""

import contextlib
import json
import os
import subprocess
from pathlib import Path

import pyverbs.enums as e
from pyverbs.cq import CQ

from own.endpoint import CONNECTION, ERR, INIT, MTU, UD
from own.host import PATIENCE, eventually
from own.memory import expect_bytes
from own.requests import CMP_SWAP, FETCH_ADD, READ, SEND, WRITE, Request, recv_wr

from .explained import ExplainedRig

MLX5_NAMES = """
    rx_write_requests rx_read_requests rx_atomic_requests req_cqe_error req_cqe_flush_error
    req_remote_access_errors req_remote_invalid_request req_transport_retries_exceeded
    req_rnr_retries_exceeded resp_cqe_error resp_cqe_flush_error resp_remote_access_errors
    resp_local_length_error""".split()
PSN = CONNECTION["sq_psn"]


def rdma(*words):
    output = subprocess.run(["rdma", "-j", "-dd", *map(str, words)], check=True,
                            timeout=3 * PATIENCE, stdout=subprocess.PIPE).stdout
    return [{name.removeprefix("drv_"): value for name, value in entry.items()}
            for entry in json.loads(output.strip() or "[]")]


class WatchRig(ExplainedRig):
    def write(self, a, length=8):
        request = Request(WRITE, self.near.region(length), self.far.region(length))
        a.run(request)
        expect_bytes(request.remote, request.local.data)
        return request

    def expect_soon(self, read, wanted):
        eventually(lambda: read() == wanted)
        self.assertEqual(read(), wanted)


class Counters(WatchRig):
    @contextlib.contextmanager
    def counting(self, **wanted):
        """The others of mlx5's stay as they are."""
        def read():
            return {name: self.device.counter(name) for name in MLX5_NAMES}

        before = read()
        yield
        self.expect_soon(lambda: {name: now - before[name] for name, now in read().items()
                                  if now != before[name]}, wanted)

    def test_requests(self):
        a, b = self.pair()
        ours, theirs = self.near.region(3 * MTU), self.far.region(3 * MTU)
        with self.counting(rx_write_requests=1, rx_read_requests=3, rx_atomic_requests=2):
            self.deliver(a, b)
            self.write(a, 3 * MTU)
            for _ in range(3):
                a.run(Request(READ, ours, theirs))
            for opcode in (FETCH_ADD, CMP_SWAP):
                a.run(Request(opcode, ours.at(0, 8), theirs.at(0, 8)))
        expect_bytes(ours, theirs.data)

    def test_access_error(self):
        a, _ = self.pair()
        with self.counting(req_cqe_error=1, req_remote_access_errors=1,
                           resp_remote_access_errors=1):
            a.run(Request(WRITE, self.near.region(8), self.far.region(7)), e.IBV_WC_REM_ACCESS_ERR)
            self.far.expect_events(e.IBV_EVENT_QP_ACCESS_ERR)

    def test_length_error(self):
        a, b = self.pair()
        with self.counting(req_cqe_error=1, req_remote_invalid_request=1, resp_cqe_error=1,
                           resp_local_length_error=1):
            wr_id = b.receive()
            a.run(Request(SEND, self.near.region(8)), e.IBV_WC_REM_INV_REQ_ERR)
            b.received(wr_id, e.IBV_WC_LOC_LEN_ERR)

    def test_flushes(self):
        a, _ = self.pair()
        a.move(ERR)
        with self.counting(req_cqe_error=1, req_cqe_flush_error=1, resp_cqe_error=2,
                           resp_cqe_flush_error=2):
            a.run(Request(SEND), e.IBV_WC_WR_FLUSH_ERR)
            for _ in range(2):
                a.received(a.receive(), e.IBV_WC_WR_FLUSH_ERR)

    def test_retries_exceeded(self):
        a, b = self.endpoint(self.near), self.endpoint(self.far)
        a.connect(b, timeout=10, retry_cnt=1)
        with self.counting(req_cqe_error=1, req_transport_retries_exceeded=1):
            a.run(Request(SEND), e.IBV_WC_RETRY_EXC_ERR)

    def test_rnr_retries_exceeded(self):
        a, _ = self.pair(rnr_retry=1)
        with self.counting(req_cqe_error=1, req_rnr_retries_exceeded=1):
            a.run(Request(SEND), e.IBV_WC_RNR_RETRY_EXC_ERR)


class CountersOnTheWire(Counters):
    wire = True


class CountersOfQps(WatchRig):
    def statistic(self, verb, *words):
        return rdma("statistic", "qp", verb, "link", f"{self.device.name}/1", *words)

    def test_bound_by_hand(self):
        (a, b), (other, _) = self.pair(), self.pair()
        before = self.device.counter("rx_write_requests")
        self.write(a)
        self.statistic("bind", "lqpn", b.qpn)
        for endpoint in (a, other, a):
            self.write(endpoint)
        (counters,) = self.statistic("show")
        self.assertEqual((counters["lqpn"], counters["rx_write_requests"]), ([b.qpn], 2))
        self.assertEqual(self.device.counter("rx_write_requests") - before, 4)

        self.statistic("unbind", "cntn", counters["cntn"])
        self.write(a)
        self.assertEqual(self.statistic("show"), [])
        self.assertEqual(self.device.counter("rx_write_requests") - before, 5)

    def test_set_goes_with_its_qp(self):
        a, _ = self.pair()
        self.statistic("bind", "lqpn", a.qpn)
        a.qp.close()
        self.assertEqual(self.statistic("show"), [])

    def test_bound_by_type(self):
        self.statistic("set", "auto", "type", "on")
        self.addCleanup(self.statistic, "set", "auto", "off")
        (a, b), (c, d) = self.pair(), self.pair(UD)
        self.write(a)
        c.run(Request(SEND))
        self.expect_row("drop/DROPPED", qp=d.qpn)
        self.assertEqual({frozenset(each["lqpn"]): (each["rx_write_requests"],
                                                    each["out_of_buffer"])
                          for each in self.statistic("show")},
                         {frozenset([a.qpn, b.qpn]): (1, 0), frozenset([c.qpn, d.qpn]): (0, 1)})


class Tracepoints(WatchRig):
    EVENTS = Path("/sys/kernel/tracing/events/softhca")
    TRACE = Path("/sys/kernel/tracing/trace")

    def setUp(self):
        super().setUp()
        self.TRACE.write_text("")
        (self.EVENTS / "enable").write_text("1")
        self.addCleanup((self.EVENTS / "enable").write_text, "0")

    def traced(self, event, start):
        lines = [line.partition(f" softhca_{event}: {start} ")[2]
                 for line in self.TRACE.read_text().splitlines()]
        return [line for line in lines if line]

    def expect_trace(self, event, endpoint, *wanted):
        self.expect_soon(lambda: self.traced(event, f"qp={endpoint.qpn}"), list(wanted))

    def test_posts_and_completions(self):
        a, b = self.pair()
        request, into = Request(SEND, self.near.region(33)), self.far.region(50)
        wr_id = b.receive(into)
        a.run(request)
        self.expect_message(b, wr_id, into, request.local.data)
        self.expect_trace("post_send", a, f"wr_id={request.wr_id} SEND len=33")
        self.expect_trace("post_recv", b, f"wr_id={wr_id} len=50")
        self.expect_trace("completion", a, f"wr_id={request.wr_id} opcode=0 status=0 len=33")
        self.expect_trace("completion", b, f"wr_id={wr_id} opcode=128 status=0 len=33")

    def test_packets(self):
        a, b = self.pair()
        self.write(a, 33)
        for endpoint, way, back in ((a, "out", "in"), (b, "in", "out")):
            # A probe may repeat them.
            self.expect_soon(lambda qpn=endpoint.qpn: set(self.traced("packet", f"qp={qpn}")),
                             {f"{way} WRITE psn={PSN} packets=1 len=33",
                              f"{back} ACK psn={PSN} packets=1 len=0"})

    def test_retries_and_states(self):
        a, _ = self.pair(rnr_retry=2)
        a.run(Request(SEND), e.IBV_WC_RNR_RETRY_EXC_ERR)
        self.assertEqual(self.traced("retry", f"qp={a.qpn}").count(f"rnr psn={PSN}"), 2)
        self.expect_trace("state", a, "RESET -> INIT", "INIT -> RTR", "RTR -> RTS", "RTS -> ERR")

    def test_key(self):
        region = self.near.region(8)
        region.mr.close()
        self.assertEqual(self.traced("key", f"key={region.rkey:#x}"),
                         ["opened qp=0", "destroyed qp=0"])


class TracepointsOnTheWire(Tracepoints):
    wire = True


class Resources(WatchRig):
    def expect_shown(self, kind, match, **wanted):
        def read():
            (entry,) = [each for each in rdma("resource", "show", kind)
                        if match.items() <= each.items()]
            return {name: entry.get(name) for name in wanted}

        if not eventually(lambda: read() == wanted):
            self.assertEqual(read(), wanted)

    def test_qp(self):
        a, b = self.pair(retry_cnt=5)
        for _ in range(2):
            self.deliver(a, b)
        for _ in range(3):
            a.receive()
        a.post(Request(SEND))
        self.expect_shown("qp", {"lqpn": a.qpn}, last_link="local", in_flight=1, retries_left=5,
                          receives_posted=3, strict=0)
        self.expect_shown("qp", {"lqpn": b.qpn}, in_flight=0, messages_received=2)

    def test_qp_on_the_wire(self):
        a, b = self.pair()
        with self.device.forced_onto_wire(True):
            self.deliver(a, b)
        self.expect_shown("qp", {"lqpn": a.qpn}, last_link="wire", unacked_packets=0)

    def test_cq(self):
        cq = CQ(self.near.context, 100)
        a = self.endpoint(self.near, recv_cq=cq)
        a.connect(a, [INIT])
        wr_ids = [a.receive() for _ in range(3)]
        a.move(ERR)
        self.expect_shown("cq", {"pid": os.getpid(), "cqe": cq.cqe}, unpolled=3, armed=0, overrun=0)
        for wr_id in wr_ids:
            a.received(wr_id, e.IBV_WC_WR_FLUSH_ERR)
        cq.req_notify()
        self.expect_shown("cq", {"pid": os.getpid(), "cqe": cq.cqe}, unpolled=0, armed=1)

    def test_srq(self):
        srq = self.near.srq()
        for _ in range(3):
            srq.post_recv(recv_wr(()))
        self.expect_shown("srq", {}, receives_posted=3, limit=0)
