# SPDX-License-Identifier: GPL-2.0
"""Makes the packets of a flood, for programs/flood.c: junk.py KIND FROM TO QPN PSN

QPN is an RC QP at TO that is connected to FROM, and PSN the first that its connection used.
"""

import ipaddress
import random
import struct
import sys
import zlib

VARIANTS = 256
ROCE_PORT, UDP = 4791, 17
SEND_ONLY, WRITE_ONLY, READ_RESPONSE_ONLY, ACK, UD_SEND_ONLY = 0x04, 0x0a, 0x10, 0x11, 0x64
GSI_QPN, GSI_QKEY, MAD_LEN = 1, 0x80010000, 256
CM_CLASS, CM_VERSION, GET, SEND, CM_REQ, CM_LAST = 7, 2, 1, 3, 0x10, 0x1a


class Junk:
    def __init__(self, source, target, qpn, psn):
        self.source, self.target = map(ipaddress.ip_address, (source, target))
        self.qpn, self.psn = int(qpn), int(psn)
        self.random = random.Random(1)

    def headers(self, length, masked=False):
        """IP and UDP, or with ones in what the ICRC leaves out (IBA A17.3.3)."""
        ones = 0xffffffff * masked
        hops, addresses = ones & 0xff or 64, self.source.packed + self.target.packed
        udp = struct.pack("!4H", 0xc000, ROCE_PORT, 8 + length, ones & 0xffff)
        if self.target.version == 6:
            return struct.pack("!IHBB", 6 << 28 | ones >> 4, 8 + length, UDP,
                               hops) + addresses + udp
        return struct.pack("!BBHHHBBH", 0x45, ones & 0xff, 28 + length, 1, 0x4000, hops, UDP,
                           ones & 0xffff) + addresses + udp

    def datagram(self, payload):
        return self.headers(len(payload)) + payload

    def packet(self, opcode, qpn, psn, rest, pkey=0xffff, version=0, damage=0):
        body = struct.pack("!BBHII", opcode, version, pkey, qpn, 1 << 31 | psn % 2**24) + rest
        covered = b"\xff" * 8 + self.headers(len(body) + 4, True) + body[:4] + b"\xff" + body[5:]
        return self.datagram(body + struct.pack("<I", zlib.crc32(covered) ^ damage))

    def noise(self, least, most, step=4):
        return self.random.randbytes(self.random.randrange(least, most + 1, step))

    def old_psn(self):
        return self.psn - self.random.randint(1, 2**20)

    def to_qp1(self, mad):
        return self.packet(UD_SEND_ONLY, GSI_QPN, 0, struct.pack("!II", GSI_QKEY, GSI_QPN) + mad)

    def malformed(self):
        return self.random.choice([
            lambda: self.datagram(self.noise(0, 15, 1)),
            lambda: self.datagram(self.noise(17, 1024)),
            lambda: self.packet(WRITE_ONLY, self.qpn, self.psn, self.noise(0, 12)),
            lambda: self.packet(SEND_ONLY, self.qpn, self.psn, self.noise(4100, 8800)),
            lambda: self.packet(SEND_ONLY, self.qpn, self.psn, b"", pkey=0x1234),
            lambda: self.packet(SEND_ONLY, self.qpn, self.psn, b"", version=1),
        ])()

    def unwanted(self):
        """For no QP, for a QP of another service, with a wrong Q_Key, and for no group."""
        opcode, qpn = self.random.choice([(SEND_ONLY, self.random.randrange(2**23, 2**24 - 1)),
                                          (SEND_ONLY, GSI_QPN), (UD_SEND_ONLY, self.qpn),
                                          (UD_SEND_ONLY, GSI_QPN), (UD_SEND_ONLY, 2**24 - 1)])
        return self.packet(opcode, qpn, self.psn, bytes(8) + self.noise(0, 1016))

    def corrupt(self):
        return self.packet(SEND_ONLY, self.qpn, self.psn + self.random.randrange(4096),
                           self.noise(0, 1024), damage=self.random.randrange(1, 2**32))

    def stale_requests(self):
        return self.packet(self.random.choice([SEND_ONLY, WRITE_ONLY]), self.qpn, self.old_psn(),
                           self.noise(16, 1024))

    def stale_responses(self):
        """ACKs, and NAKs that would be fatal in their place."""
        aeth = bytes([self.random.choice([0x1f, 0x2c, 0x60, 0x61, 0x62]), 0, 0, 0])
        opcode, data = self.random.choice([(ACK, b""), (READ_RESPONSE_ONLY, self.noise(0, 1024))])
        return self.packet(opcode, self.qpn, self.old_psn(), aeth + data)

    def early_requests(self):
        return self.packet(SEND_ONLY, self.qpn, self.psn + self.random.randint(2**21, 2**22),
                           self.noise(0, 1024))

    def no_mads(self):
        return self.to_qp1(self.random.choice([b"\x02" + self.random.randbytes(MAD_LEN - 1),
                                               b"\x01\0\0\0" + self.noise(0, MAD_LEN - 8),
                                               b"\x01\0\0\0" + self.noise(MAD_LEN, 1020)]))

    def mads(self):
        """Messages for no connection, and questions that no agent answers."""
        kind, method = self.random.choice([(CM_CLASS, SEND), (CM_CLASS + 1, GET)])
        header = struct.pack("!4BI8sH6x", 1, kind, CM_VERSION, method, 0, self.random.randbytes(8),
                             self.random.randint(CM_REQ, CM_LAST))
        return self.to_qp1(header + self.random.randbytes(MAD_LEN - len(header)))


if __name__ == "__main__":
    make = getattr(Junk(*sys.argv[2:]), sys.argv[1])
    for _ in range(VARIANTS):
        packet = make()
        sys.stdout.buffer.write(struct.pack("!H", len(packet)) + packet)
