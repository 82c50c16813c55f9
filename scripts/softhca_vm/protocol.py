# SPDX-License-Identifier: GPL-2.0
"""The messages between the runner and the agent in a guest, over one virtio serial port."""

import struct

# To the guest
START = 1  # run the command; with a WINDOW as payload, on a terminal
STDIN = 2  # only in answer to WANT_STDIN, so that the port never backs up; empty at the end
RESIZE = 3  # a WINDOW
DIAGNOSE = 4  # log what the kernel is doing, and answer with LOG
FINISH = 5  # write shared files back to the host, and answer with LOG

# From the guest
READY = 6
SETUP_FAILED = 7  # with the output that says why
WANT_STDIN = 8
STDOUT = 9
STDERR = 10
EXITED = 11  # one byte of status, after all of the command's output
LOG = 12  # the kernel's log since the last LOG

HEADER = struct.Struct("<BI")
WINDOW = struct.Struct("HHHH")  # struct winsize
CHUNK = 65536


def encode(kind: int, payload: bytes = b"") -> bytes:
    return HEADER.pack(kind, len(payload)) + payload


class Decoder:
    def __init__(self) -> None:
        self.pending = bytearray()

    def feed(self, data: bytes) -> list[tuple[int, bytes]]:
        """The messages that data completes."""
        self.pending += data
        messages = []
        while len(self.pending) >= HEADER.size:
            kind, length = HEADER.unpack_from(self.pending)
            end = HEADER.size + length
            if len(self.pending) < end:
                break
            messages.append((kind, bytes(self.pending[HEADER.size:end])))
            del self.pending[:end]
        return messages
