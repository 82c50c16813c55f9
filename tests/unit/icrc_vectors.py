#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Print icrc_vectors.h: frames whose headers, checksums and ICRC are scapy's work."""

from scapy.contrib.roce import AETH, BTH
from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import IPv6

UDP_HEADER = UDP(sport=0xC123, dport=4791, chksum=0)
IPV4 = IP(src="192.0.2.1", dst="192.0.2.2", tos=0x68, ttl=63, id=0, flags="DF")
IPV6 = IPv6(src="2001:db8::1", dst="2001:db8::2", tc=0x68, fl=0x12345, hlim=63)
SEND = BTH(opcode=0x04, solicited=1, migreq=1, padcount=3, dqpn=0x123456, ackreq=1, psn=0xABCDEF)


def main() -> None:
    send = SEND / b"hello\0\0\0"
    nak = BTH(opcode=0x11, migreq=1, dqpn=0x11, psn=7) / AETH(syndrome=0x62, msn=0x010203)
    foreign = IP(src="198.51.100.7", dst="192.0.2.2", tos=3, ttl=2, id=0xBEEF) / UDP(dport=4791)
    congested = BTH(opcode=0x04, fecn=1, becn=1, dqpn=0x11) / b"data"
    foreign[UDP].chksum = 0x1234
    frames = {
        "send_ipv4": bytes(IPV4 / UDP_HEADER / send),
        "nak_ipv4": bytes(IPV4 / UDP_HEADER / nak),
        "foreign_ipv4": bytes(foreign / congested),
        "send_ipv6": bytes(IPV6 / UDP_HEADER / send),
    }
    print("/* SPDX-License-Identifier: GPL-2.0 */\n/* Printed by icrc_vectors.py. */")
    for name, frame in frames.items():
        print(f"\nstatic const u8 {name}[] = {{")
        for at in range(0, len(frame), 12):
            print("\t" + " ".join(f"{byte:#04x}," for byte in frame[at:at + 12]))
        print("};")


if __name__ == "__main__":
    main()
