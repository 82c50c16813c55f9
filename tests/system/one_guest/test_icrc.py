# SPDX-License-Identifier: GPL-2.0
"""scapy, which shares no code with us, agrees with the ICRC of every packet that we send."""

import case
from tap import Tap, udp_header

# Every opcode of RC, UC and UD (IBA table 38 and annex A19), but the SEND Only with invalidate.
RC_OPCODES = {*range(0x00, 0x15), 0x16, 0x1c, 0x1d}
UC_OPCODES = set(range(0x20, 0x2c))
UD_OPCODES = {0x64, 0x65}


class Icrc(case.BetweenNamespaces):
    def setUp(self):
        """The stack cuts batches up before the tap, as it does for a NIC without offloads."""
        super().setUp()
        for host in (self.client, self.server):
            host.run(f"ip link set {host.netdev} gso_max_segs 65535; "
                     f"ethtool -K {host.netdev} tx off")

    @case.on_both_ip_versions
    def test_scapy_agrees(self, version):
        # Here, since it takes an emulated CPU many seconds.
        from scapy.contrib.roce import BTH, IP, IPv6

        def dissect(packet):
            return (IP if version == 4 else IPv6)(packet)[BTH]

        tap = Tap(self, self.server)
        for kind in ("rc", "uc", "ud"):
            self.exchange(version, f"-t {kind} -l 4095")
        packets = tap.packets(version)
        self.assertEqual({bool(udp_header(packet)[3]) for packet in packets}, {False, True},
                         "some from batches, which have a checksum, and some single")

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
