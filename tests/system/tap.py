# SPDX-License-Identifier: GPL-2.0
"""The RoCE datagrams that pass an interface, in either direction, from their IP headers on."""

import socket
import struct

import hosts

SO_RCVBUFFORCE = 33
ETH_P_ALL = 3
ETHERNET_HEADER = 14
ROCE_PORT = 4791


def udp_header(packet):
    """Source port, destination port, length and checksum."""
    return struct.unpack_from("!4H", packet, 20 if packet[0] >> 4 == 4 else 40)


class Tap:
    def __init__(self, test, host):
        with hosts.inside(host):
            self.socket = test.enterContext(socket.socket(socket.AF_PACKET, socket.SOCK_RAW))
            self.socket.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 64 << 20)
            self.socket.bind((host.netdev, ETH_P_ALL))
        self.socket.setblocking(False)

    def packets(self, version):
        found = []
        while True:
            try:
                packet = self.socket.recv(1 << 17)[ETHERNET_HEADER:]
            except BlockingIOError:
                return found
            if (packet[0] >> 4 == version and packet[9 if version == 4 else 6] == socket.IPPROTO_UDP
                    and udp_header(packet)[1] == ROCE_PORT):
                found.append(packet)
