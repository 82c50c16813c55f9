# SPDX-License-Identifier: GPL-2.0
"""scapy, which shares no code with us, agrees with the ICRC of every packet that we send."""

import socket
import struct

import case
import hosts

SO_RCVBUFFORCE = 33
ETH_P_ALL = 3
ETHERNET_HEADER = 14
ROCE_PORT = 4791
# Every opcode of RC, UC and UD (IBA table 38 and annex A19), but the SEND Only with invalidate.
RC_OPCODES = {*range(0x00, 0x15), 0x16, 0x1c, 0x1d}
UC_OPCODES = set(range(0x20, 0x2c))
UD_OPCODES = {0x64, 0x65}


class Icrc(case.BetweenNamespaces):
    def open_tap(self):
        with hosts.inside(self.server):
            tap = self.enterContext(socket.socket(socket.AF_PACKET, socket.SOCK_RAW))
            tap.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 64 << 20)
            tap.bind((self.server.netdev, ETH_P_ALL))
        tap.setblocking(False)
        return tap

    def roce_packets(self, tap, version):
        protocol_at, udp_at = (9, 20) if version == 4 else (6, 40)
        while True:
            try:
                packet = tap.recv(65536)[ETHERNET_HEADER:]
            except BlockingIOError:
                return
            if (packet[0] >> 4 == version and packet[protocol_at] == socket.IPPROTO_UDP
                    and struct.unpack_from("!H", packet, udp_at + 2)[0] == ROCE_PORT):
                yield packet

    @case.on_both_ip_versions
    def test_scapy_agrees(self, version):
        # Here, since it takes an emulated CPU many seconds.
        from scapy.contrib.roce import BTH, IP, IPv6

        def dissect(packet):
            return (IP if version == 4 else IPv6)(packet)[BTH]

        tap = self.open_tap()
        for kind in ("rc", "uc", "ud"):
            self.exchange(version, f"-t {kind} -l 4095")
        packets = list(self.roce_packets(tap, version))

        opcodes, pads = set(), set()
        for packet in packets:
            bth = dissect(packet)
            self.assertEqual(packet[-4:], bth.compute_icrc(None), packet.hex())
            opcodes.add(bth.opcode)
            pads.add(bth.padcount)
        self.assertEqual(pads, {0, 1, 2, 3})
        self.assertEqual(opcodes, RC_OPCODES | UC_OPCODES | UD_OPCODES)

        damaged = bytearray(max(packets, key=len))
        damaged[-5] ^= 1
        self.assertNotEqual(damaged[-4:], dissect(bytes(damaged)).compute_icrc(None),
                            "scapy only repeats the ICRC that it is given")
