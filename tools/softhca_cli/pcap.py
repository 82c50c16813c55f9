# SPDX-License-Identifier: GPL-2.0
"""Cutting a stream in the pcap format between its records."""

FILE_HEADER, RECORD_HEADER = 24, 16
LENGTH_AT = 8
BIG_ENDIAN_MAGIC = b"\xa1\xb2"


class Cutter:
    def __init__(self, most: float) -> None:
        self.most = most
        self.packets = 0
        self.magic = b""
        self.rest = b""

    @property
    def is_full(self) -> bool:
        return self.packets >= self.most

    def feed(self, more: bytes) -> bytes:
        """What is whole now, and has not been returned before."""
        data, end = self.rest + more, 0
        if not self.magic and len(data) >= FILE_HEADER:
            self.magic, end = data[:2], FILE_HEADER
        while self.magic and not self.is_full:
            length = int.from_bytes(data[end + LENGTH_AT:end + LENGTH_AT + 4],
                                    "big" if self.magic == BIG_ENDIAN_MAGIC else "little")
            if end + RECORD_HEADER + length > len(data):
                break
            end += RECORD_HEADER + length
            self.packets += 1
        self.rest = data[end:]
        return data[:end]
