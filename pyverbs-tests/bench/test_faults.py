# SPDX-License-Identifier: GPL-2.0
"""Each fault and each filter has its effect, and is counted."""

import errno
import json
import os
import subprocess
import time
from pathlib import Path

import pyverbs.enums as e
from pyverbs.cq import CQ
from pyverbs.pd import PD

import softhca
from harness import device
from own.endpoint import ERR, RC, RTS, UC, UD, next_completion
from own.host import eventually
from own.memory import FULL_ACCESS, expect_bytes
from own.processes import Process, become_nobody
from own.requests import ATOMIC_WRITE, CMP_SWAP, FETCH_ADD, FLUSH, READ, SEND, WRITE, Request

from .injecting import InjectingRig, Xrc, command

CGROUPS = Path("/sys/fs/cgroup")
# A QP that sends each packet once: it has no timer, and no probes.
ONCE = {"timeout": 0, "retry_cnt": 0}


class Datagrams:
    """Nothing repairs these, so what arrives is what the faults have left."""

    def __init__(self, rig, most=8):
        self.a, self.b = rig.pair(UD, near={"depth": most}, far={"depth": most})
        self.source, self.into = rig.near.region(most), rig.far.region(self.b.headroom + most)
        for _ in range(most):
            self.b.receive(self.into)

    def send(self, count):
        """The Nth has N bytes."""
        for length in range(1, count + 1):
            self.a.run(Request(SEND, self.source.at(0, length)))

    def arrivals(self, count):
        wcs = [next_completion(self.b.recv_cq) for _ in range(count)]
        self.into.allow_any()
        return [wc.byte_len - self.b.headroom for wc in wcs]


class OnEitherLink:
    def write(self, a, status=e.IBV_WC_SUCCESS, length=100):
        source, target = a.host.region(length), self.far.region(length)
        a.run(Request(WRITE, source, target), status)
        expect_bytes(target, target.data if status else source.data)

    def three_datagrams(self, arrivals, kind, line):
        datagrams = Datagrams(self)
        with self.injecting(kind, 1, line):
            datagrams.send(3)
            self.assertEqual(datagrams.arrivals(len(arrivals)), arrivals)

    def test_drop(self):
        self.three_datagrams([1, 3], "drops", "drop=@2")

    def test_duplicate(self):
        self.three_datagrams([1, 2, 2, 3], "duplicates", "duplicate=@2")

    def test_reorder(self):
        self.three_datagrams([2, 1, 3], "reorders", "reorder=@1 delay_by=10s")

    def test_reorder_lets_a_last_packet_go(self):
        self.three_datagrams([1, 2, 3], "reorders", "reorder=@3")

    def test_corrupt(self):
        with self.counting("rx_icrc_errors", 1):
            self.three_datagrams([1, 3], "corruptions", "corrupt=@2")

    def test_delay(self):
        datagrams = Datagrams(self)
        with self.injecting("delays", 1, delay=1.0, delay_by=0.2):
            start = time.monotonic()
            datagrams.send(1)
            self.assertEqual(datagrams.arrivals(1), [1])
            self.assertGreaterEqual(time.monotonic() - start, 0.2)

    def test_rc_repairs_it_all(self):
        a, b = self.pair(timeout=14)
        source, target, back = (host.region(1 << 16) for host in (self.near, self.far, self.near))
        before = self.device.injected()
        with softhca.faults(self.device.name, "drop=5% duplicate=5% reorder=5% delay=5% corrupt=5%",
                            seed=1):
            a.run(Request(WRITE, source, target))
            a.run(Request(READ, back, target))
            expect_bytes(target, source.data)
            expect_bytes(back, source.data)
            self.deliver(a, b, 1 << 16)
        self.assertCountEqual(list(self.device.injected() - before),
                              ["drops", "duplicates", "reorders", "delays", "corruptions"])

    def test_total_loss_ends_the_retries(self):
        a, _ = self.pair(timeout=12, retry_cnt=1)
        with self.injecting("drops", None, drop="100%"):
            self.write(a, e.IBV_WC_RETRY_EXC_ERR)

    def test_rnr(self):
        a, b = self.pair()
        with self.counting("rnr_nak_retry_err", 1), self.injecting("rnr", 1, rnr="@1"):
            self.deliver(a, b)
        a, b = self.pair(rnr_retry=0, **ONCE)
        b.receive(self.far.region(8))
        with self.injecting("rnr", 1, rnr="100%"):
            a.run(Request(SEND, self.near.region(8)), e.IBV_WC_RNR_RETRY_EXC_ERR)

    def test_each_message_gets_all_its_rnr_retries(self):
        a, b = self.pair(rnr_retry=1, **ONCE)
        for _ in range(2):
            with self.injecting("rnr", 1, rnr="@1"):
                self.deliver(a, b)

    def test_status(self):
        a, _ = self.pair()
        with self.injecting("statuses", 1, status="REM_ACCESS_ERR@3"):
            for status in (0, 0, e.IBV_WC_REM_ACCESS_ERR, e.IBV_WC_WR_FLUSH_ERR):
                self.write(a, status)
        a.expect_state(ERR)

    def test_overrun(self):
        a, _ = self.pair()
        with self.injecting("overruns", 1, overrun="@2"):
            self.write(a)
            a.post(Request(WRITE, (), self.far.region(0)))
            self.near.expect_events(e.IBV_EVENT_CQ_ERR, e.IBV_EVENT_QP_FATAL)
        a.expect_state(ERR)

    def test_fatal_qp(self):
        a, b = self.pair()
        waiting = a.receive(self.near.region(8))
        with self.injecting("fatals", 1, fatal="qp", qp=a.qpn):
            self.near.expect_events(e.IBV_EVENT_QP_FATAL)
            a.received(waiting, e.IBV_WC_WR_FLUSH_ERR)
        self.assertEqual((a.state, b.state), (ERR, RTS))

    def test_fatal_device(self):
        ends = self.pair()
        with self.injecting("fatals", None, fatal="device"):
            for end in ends:
                end.host.expect_events(e.IBV_EVENT_DEVICE_FATAL, e.IBV_EVENT_QP_FATAL)
                end.expect_state(ERR)
            with self.refused(errno.EIO):
                PD(self.near.context)
        self.deliver(*self.pair())

    def test_port_down(self):
        (cut_off, _), (idle, _) = self.pair(timeout=12, retry_cnt=1), self.pair()

        def expect(event, state):
            self.near.expect_events(event)
            self.far.expect_events(event)
            self.assertEqual(self.near.context.query_port(device.PORT).state, state)

        with self.injecting("port_downs", 1, port="down"):
            expect(e.IBV_EVENT_PORT_ERR, e.IBV_PORT_DOWN)
            self.write(cut_off, e.IBV_WC_RETRY_EXC_ERR)
        expect(e.IBV_EVENT_PORT_ACTIVE, e.IBV_PORT_ACTIVE)
        self.write(idle)

    def test_only_a_qp(self):
        chosen, other = Datagrams(self), Datagrams(self)
        with self.injecting("drops", 1, drop="@1", qp=hex(chosen.a.qpn)):
            other.send(2)
            chosen.send(2)
            self.assertEqual((other.arrivals(2), chosen.arrivals(1)), ([1, 2], [2]))

    def test_only_a_cgroup_and_its_descendants(self):
        home = CGROUPS / Path("/proc/self/cgroup").read_text().strip().removeprefix("0::/")
        top = CGROUPS / f"faults {os.getpid()}"
        outside = Datagrams(self)
        for directory in (top, top / "child"):
            directory.mkdir()
            self.addCleanup(directory.rmdir)
        (top / "child/cgroup.procs").write_text("0")
        self.addCleanup((home / "cgroup.procs").write_text, "0")
        self.near = self.host(self.device)
        inside = Datagrams(self)
        with self.injecting("drops", 1, drop="@1", cgroup=top):
            outside.send(2)
            inside.send(2)
            self.assertEqual((outside.arrivals(2), inside.arrivals(1)), ([1, 2], [2]))

    def test_only_an_opcode(self):
        a, b = self.pair(near={"builders": True}, **ONCE)
        ours, theirs = self.near.region(8), self.far.region(8, FULL_ACCESS
                                                            | e.IBV_ACCESS_FLUSH_GLOBAL)
        requests = {"send": SEND, "write": WRITE, "read": READ, "cmp_swap": CMP_SWAP,
                    "fetch_add": FETCH_ADD, "flush": FLUSH, "atomic_write": ATOMIC_WRITE}
        # A flush and an atomic write are answered as a READ is.
        responses = {"ack": 2, "read_response": 3, "atomic_ack": 2}
        for name, packets in {**dict.fromkeys(requests, 1), **responses}.items():
            with (self.subTest(name),
                  self.counting("duplicate_request", int(name in requests)),
                  self.injecting("duplicates", packets, duplicate=1, opcode=[name])):
                wr_id = b.receive(theirs)
                for opcode in requests.values():
                    a.run(Request(opcode, () if opcode == FLUSH else ours, theirs))
                b.received(wr_id)
        ours.allow_any()
        theirs.allow_any()

    def test_only_a_type(self):
        target = self.far.region(0)

        def status_on(name):
            if name == "xrc":
                return Xrc(self.near, self.far).status_of(Request(WRITE, (), target))
            a, _ = self.pair({"rc": RC, "uc": UC, "ud": UD}[name])
            a.post(Request(SEND) if name == "ud" else Request(WRITE, (), target))
            return next_completion(a.send_cq).status

        # The stock provider has no XRC.
        names = ["rc", "uc", "ud"] + ["xrc"] * (not self.device.has_stock_provider)
        for chosen in names:
            with self.injecting("statuses", 1, status=e.IBV_WC_FATAL_ERR, type=chosen):
                self.assertEqual({name: status_on(name) for name in names},
                                 {**dict.fromkeys(names, 0), chosen: e.IBV_WC_FATAL_ERR})

    def test_a_seed_repeats_its_decisions(self):
        def survivors(**seed):
            datagrams = Datagrams(self, 48)
            with (self.counting("injected_drops", None) as drops,
                  softhca.faults(self.device.name, drop=0.5, **seed) as settings):
                datagrams.send(48)
                return settings["seed"], datagrams.arrivals(48 - drops())

        seed, first = survivors()
        self.assertEqual(survivors(seed=seed), (seed, first))
        self.assertNotEqual(survivors(seed=seed ^ 1)[1], first)

    def test_rping_under_loss(self):
        rping = ["rping", "-V", "-C", "30", "-a", str(self.device.gid(4).address.ipv4_mapped)]
        with (self.injecting("drops", None, "drop=5% seed=7"),
              subprocess.Popen([*rping, "-s"], stderr=subprocess.DEVNULL) as server):
            try:
                self.assertTrue(eventually(lambda: b"LISTEN" in subprocess.check_output(
                    ["rdma", "resource", "show", "cm_id"])))
                client = subprocess.run([*rping, "-c", "-v"], capture_output=True, text=True)
                self.assertEqual((client.returncode, client.stdout.count("ping data")), (0, 30),
                                 client.stderr)
            finally:
                server.kill()


class Local(OnEitherLink, InjectingRig):
    wire = False


class Wire(OnEitherLink, InjectingRig):
    wire = True


class Settings(InjectingRig):
    def in_force(self, name="faults"):
        return set((device.DEVICES / self.device.name / name).read_text().split())

    def test_create(self):
        host = self.near
        cqs = {"send_cq": CQ(host.context, 4), "recv_cq": CQ(host.context, 4)}
        for create in (host.other_pd, host.srq, host.ah, lambda: CQ(host.context, 4),
                       lambda: host.window(e.IBV_MW_TYPE_1), lambda: self.endpoint(host, **cqs)):
            with self.injecting("failures", 1, create="@2"):
                create()
                host.region(8)
                with self.refused(errno.ENOMEM):
                    create()
                create()

    def test_register(self):
        with self.injecting("failures", 1, register="@2"):
            self.near.region(8)
            self.near.other_pd()
            with self.refused(errno.ENOMEM):
                self.near.region(8)
            self.near.region(8)

    def test_a_block_restores_what_was_before_it(self):
        name = self.device.name
        with softhca.faults(name, drop=0.001, seed=7), softhca.strict(name, max_sge=2):
            outer = self.in_force(), self.in_force("strict")
            self.assertLessEqual({"drop=1000ppm", "seed=7"}, outer[0])
            self.assertEqual(self.near.context.query_device().max_sge, 2)
            with self.assertRaises(KeyError), softhca.faults(name, "rnr=@1"), softhca.strict(name):
                self.assertEqual(self.in_force("strict"), {"late_us=1000"})
                self.assertNotIn("drop=1000ppm", self.in_force())
                raise KeyError
            self.assertEqual((self.in_force(), self.in_force("strict")), outer)
        self.assertEqual((self.in_force(), self.in_force("strict")), ({"off"}, {"off"}))

    def test_restoring_kills_no_qp_again(self):
        with softhca.faults(self.device.name, fatal="qp"):
            with softhca.faults(self.device.name):
                a, b = self.pair()
            self.deliver(a, b)

    def test_the_parser_knows_the_limits(self):
        most = softhca._cli.settings.LIMITS
        with softhca.strict(self.device.name, **most) as settings:
            self.assertEqual(settings, {})
        lower = {key: value - 1 for key, value in most.items()}
        with softhca.strict(self.device.name, **lower) as settings:
            self.assertEqual(settings, lower)
        for key, value in most.items():
            with self.assertRaises(OSError):
                (device.DEVICES / self.device.name / "strict").write_text(f"{key}={value + 1}")

    def test_mistakes_change_nothing(self):
        with softhca.faults(self.device.name, drop="@9"):
            before = self.in_force()
            for wrong in ({"dorp": 0.1}, {"drop": 5}, {"drop": 1e-9}, {"drop": float("nan")},
                          {"status": e.IBV_WC_SUCCESS}):
                with self.assertRaises(ValueError):
                    self.enterContext(softhca.faults(self.device.name, **wrong))
            for line in ("rnr=@1 dorp=@1", "drop=5", "drop=1000001ppm", "drop=@0", "type=dc",
                         "status=@1 status_code=5", "delay=@1 delay_us=10000001"):
                with self.assertRaises(OSError, msg=line) as caught:
                    (device.DEVICES / self.device.name / "faults").write_text(line)
                self.assertEqual(caught.exception.errno, errno.EINVAL)
            self.assertEqual(self.in_force(), before)

    def test_an_ordinary_user_is_refused(self):
        def work(line):
            become_nobody()
            for block in (softhca.faults(self.device.name, drop=1),
                          softhca.strict(self.device.name)):
                with self.assertRaises(PermissionError):
                    block.__enter__()
            refused = command("fault", self.device.name, "drop=5%")
            self.assertEqual(refused.returncode, 1)
            self.assertIn("only an administrator", refused.stderr)

        process = Process(work)
        self.addCleanup(process.close)
        process.finish()
        self.assertEqual((self.in_force(), self.in_force("strict")), ({"off"}, {"off"}))

    def test_the_commands(self):
        a, _ = self.pair()
        self.assertRegex(command("fault", self.device.name, "status=REM_OP_ERR@1").stdout,
                         r"^status=REM_OP_ERR@1 .*seed=\d+")
        with subprocess.Popen(["softhca", "explain", self.device.name, "--follow", "--json"],
                              stdout=subprocess.PIPE) as follower:
            try:
                # Each request is explained after the line before it has been read.
                for status in (e.IBV_WC_REM_OP_ERR, e.IBV_WC_GENERAL_ERR):
                    request = Request(SEND)
                    a.run(request, status)
                    error = next(error for line in follower.stdout
                                 for error in json.loads(line)["errors"]
                                 if (error["request"], error["qp"]) == (request.wr_id, a.qpn))
                    self.assertIn(error, map(vars, softhca.explain(self.near.context)))
                    self.assertEqual((error["pid"], getattr(e, f"IBV_WC_{error['what']}")),
                                     (os.getpid(), status))
                    a, _ = self.pair()
                    self.enterContext(softhca.faults(self.device.name, status="@1"))
            finally:
                follower.kill()
