# SPDX-License-Identifier: GPL-2.0
"""softhca capture, and what tshark makes of its files."""

import json
import signal
import struct
import subprocess
import tempfile
from pathlib import Path

import pyverbs.enums as e

from own.endpoint import MTU, UD
from own.processes import NOBODY
from own.requests import READ, WRITE, Request

from .injecting import InjectingRig, Xrc, command

PCAP_HEADER = 24
FIELDS = ("frame.protocols", "udp.dstport", "_ws.malformed", "udp.payload",
          "infiniband.bth.opcode", "infiniband.bth.destqp", "infiniband.reth.r_key",
          "infiniband.reth.dmalen")
SEND_ONLY, WRITE_FIRST, WRITE_MIDDLE, WRITE_LAST, WRITE_ONLY = 4, 6, 7, 8, 10
READ_REQUEST, READ_RESPONSE_ONLY, ACK = 12, 16, 17
UD_BASE, XRC_BASE = 0x60, 0xA0


class Capture(InjectingRig):
    def setUp(self):
        super().setUp()
        self.file = Path(self.enterContext(tempfile.TemporaryDirectory()), "out.pcap")

    def listen(self, *words):
        process = self.enterContext(subprocess.Popen(
            ["softhca", "capture", *words], stdout=subprocess.PIPE, stderr=subprocess.PIPE))
        self.addCleanup(process.kill)
        self.assertEqual(process.stderr.readline().decode(),
                         f"softhca: listening on {self.device.name}\n")
        return process

    def traffic(self):
        """Returns its packets: the IP version, the opcode, the QP, and any XRCETH and RETH."""
        wanted = []
        for version in (4, 6):
            self.near.ip_version = self.far.ip_version = version
            a, b = self.pair(timeout=0, retry_cnt=0)
            ours, theirs = self.near.region(3 * MTU), self.far.region(3 * MTU)
            a.run(Request(WRITE, ours, theirs))
            theirs.allow_any()
            a.run(Request(READ, ours.at(0, 8), theirs))
            self.deliver(a, b)
            c, d = self.pair(UD)
            self.deliver(c, d)
            wanted += [(version, *packet) for packet in (
                (WRITE_FIRST, b.qpn, theirs.rkey, 3 * MTU), (WRITE_MIDDLE, b.qpn),
                (WRITE_LAST, b.qpn), (ACK, a.qpn), (READ_REQUEST, b.qpn, theirs.rkey, 8),
                (READ_RESPONSE_ONLY, a.qpn), (SEND_ONLY, b.qpn), (ACK, a.qpn),
                (UD_BASE + SEND_ONLY, d.qpn))]
        # The stock provider has no XRC.
        if not self.device.has_stock_provider:
            xrc = Xrc(self.near, self.far)
            self.assertEqual(xrc.status_of(Request(WRITE, ours.at(0, 8), theirs)), e.IBV_WC_SUCCESS)
            wanted += [(6, XRC_BASE + WRITE_ONLY, xrc.qpns[1], xrc.srqn, theirs.rkey, 8),
                       (6, XRC_BASE + ACK, xrc.qpns[0])]
        return wanted

    def decoded(self):
        lines = subprocess.check_output(
            ["tshark", "-n", "-r", self.file, "-T", "fields", *(f"-e{field}" for field in FIELDS)],
            text=True).splitlines()
        packets = []
        for protocols, port, malformed, payload, *numbers in (line.split("\t") for line in lines):
            self.assertRegex(protocols, r"^eth:ethertype:ip(v6)?:udp:infiniband")
            self.assertEqual((port, malformed), ("4791", ""))
            packets.append((6 if "ipv6" in protocols else 4,
                            *(int(number, 0) for number in numbers if number)))
            # tshark decodes the BTH of XRC, and leaves what follows it as bytes.
            if packets[-1][1] == XRC_BASE + WRITE_ONLY:
                packets[-1] += struct.unpack_from(">12xI8xII", bytes.fromhex(payload))
        return packets

    def test_tshark_decodes_both_links(self):
        """In one file, for tshark is slow to start."""
        capture = self.listen(self.device.name, self.file, "--json")
        wanted = []
        for wire in (False, True):
            with self.device.forced_onto_wire(wire):
                wanted += self.traffic()
        capture.send_signal(signal.SIGINT)
        report = json.loads(capture.communicate()[0])
        self.assertEqual((capture.returncode, report["packets"], report["missed"]),
                         (0, len(wanted), 0))
        self.assertEqual(self.decoded(), wanted)

    def test_count_to_standard_output(self):
        a, b = self.pair(UD)
        capture = self.listen("-c", "1")
        self.deliver(a, b)
        first = self.near.regions[-1].data
        self.deliver(a, b)
        data, said = capture.communicate()
        self.assertEqual((capture.returncode, said), (0, b"softhca: 1 packet captured, 0 missed\n"))
        # The ICRC follows the payload.
        self.assertEqual(data[-4 - len(first):-4], first)

    def test_refusals(self):
        capture = self.listen("-w", self.file)
        for cause, options in (("being captured already", {}), ("only root", {"user": NOBODY})):
            refused = command("capture", self.device.name, **options)
            self.assertEqual((refused.returncode, refused.stdout), (1, ""))
            self.assertIn(cause, refused.stderr)
        capture.terminate()
        self.assertEqual((capture.wait(), self.file.stat().st_size), (0, PCAP_HEADER))
