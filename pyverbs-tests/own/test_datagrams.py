# SPDX-License-Identifier: GPL-2.0
"""What only UD has: address handles, Q_Keys and the GRH."""

import socket
import struct
from dataclasses import replace

import pyverbs.enums as e
from pyverbs.addr import AH

from .endpoint import GRH, QKEY, RTS, SQE, UC, UD
from .memory import expect_bytes
from .requests import SEND, Address, Request
from .rig import Rig

# UDP, the base and datagram transport headers, and the ICRC.
OVERHEAD = 8 + 12 + 8 + 4
# ib_core replaces a unicast address's hop limit with its route's.
HOPS = 64


class Datagrams(Rig):
    qp_type = UD

    def receive_header(self, ip_version):
        """Sends 100 bytes, answers to where they came from, and returns their GRH."""
        self.near.ip_version = self.far.ip_version = ip_version
        a, b = self.pair()
        path = self.near.path()
        path.traffic_class = 0x28
        source, into = self.near.region(100), self.far.region(GRH + 100)
        wr_id = b.receive(into)
        a.address = replace(a.address, ah=AH(self.near.pd, attr=path))
        a.run(Request(SEND, source))
        # RoCE adapters put the version of IP in the service level, and UCX relies on it.
        wc = b.received(wr_id, byte_len=GRH + 100, wc_flags=e.IBV_WC_GRH, src_qp=a.qpn,
                        sl={4: 2, 6: 1}[ip_version])
        into.at(0, GRH).allow_any()
        expect_bytes(into.at(GRH, 100), source.data)

        b.address = Address(AH(self.far.pd, wc=wc, grh=into.addr, port_num=1), wc.src_qp, QKEY)
        self.deliver(b, a)
        return into.at(0, GRH).data

    def test_grh_holds_the_ipv4_header(self):
        header = self.receive_header(4)[20:]
        address = self.near.device.gid(4).address.ipv4_mapped.packed
        version, tos, length, ttl, protocol, source, dest = struct.unpack("!BBH4xBB2x4s4s", header)
        self.assertEqual((version, tos & ~3, length, ttl), (0x45, 0x28, 20 + OVERHEAD + 100, HOPS))
        self.assertEqual((protocol, source, dest), (socket.IPPROTO_UDP, address, address))
        self.assertEqual(sum(struct.unpack("!10H", header)) % 0xFFFF, 0, "the checksum is wrong")

    def test_grh_holds_the_ipv6_header(self):
        address = self.near.device.gid(6).address.packed
        first, *rest = struct.unpack("!IHBB16s16s", self.receive_header(6))
        self.assertEqual((first >> 28, first >> 20 & 0xFC), (6, 0x28))
        self.assertEqual(rest, [OVERHEAD + 100, socket.IPPROTO_UDP, HOPS, address, address])

    def test_one_qp_reaches_many(self):
        a, _ = self.pair()
        peers = [self.endpoint(self.far) for _ in range(3)]
        requests, receives = [], []
        for number, peer in enumerate(peers):
            peer.connect(a, qkey=number)
            into = self.far.region(GRH + 20)
            receives.append((peer.receive(into), into))
            requests.append(Request(SEND, self.near.region(20),
                                    to=replace(a.address, qpn=peer.qpn, qkey=number)))
        a.post(*requests)
        for peer, request, (wr_id, into) in zip(peers, requests, receives, strict=True):
            a.sent(request)
            self.expect_message(peer, wr_id, into, request.local.data)

    def expect_drop(self, a, b, to):
        source, into = self.near.region(10), self.far.region(GRH + 100)
        wr_id = b.receive(into)
        a.run(Request(SEND, self.near.region(100), to=to))
        a.run(Request(SEND, source))
        self.expect_message(b, wr_id, into, source.data)

    def test_wrong_qkey_is_dropped(self):
        a, b = self.pair()
        self.expect_drop(a, b, replace(a.address, qkey=QKEY ^ 1))

    def test_datagram_to_a_connected_qp_is_dropped(self):
        a, b = self.pair()
        _, connected = self.pair(UC)
        connected.receive(self.far.region(200))
        self.expect_drop(a, b, replace(a.address, qpn=connected.qpn))

    def test_qkey_with_the_top_bit_means_the_senders_own(self):
        a, b = self.pair()
        a.address = replace(a.address, qkey=0x8000_0000)
        self.deliver(a, b)

    def test_qkey_changes_in_rts(self):
        a, b = self.pair()
        b.move(RTS, e.IBV_QP_QKEY, qkey=7)
        old, a.address = a.address, replace(a.address, qkey=7)
        self.expect_drop(a, b, old)

    def test_ah_of_another_pd(self):
        for builders in (False, True):
            with self.subTest(builders=builders):
                a, b = self.pair(near={"builders": builders})
                b.receive(self.far.region(GRH))
                to = replace(a.address, ah=self.near.ah(self.near.other_pd()))
                a.run(Request(SEND, to=to), e.IBV_WC_LOC_QP_OP_ERR)
                a.expect_state(SQE)

    def test_ah_destroyed_while_the_request_waits(self):
        a, b = self.pair()
        b.receive(self.far.region(GRH))
        request = Request(SEND)
        a.move(e.IBV_QPS_SQD)
        a.post(request)
        a.address.ah.close()
        a.move(RTS)
        a.sent(request, e.IBV_WC_LOC_QP_OP_ERR)
