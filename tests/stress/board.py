# SPDX-License-Identifier: GPL-2.0
"""The memory that the conductor shares with every worker. worker/board.h has the same layout."""

import contextlib
import mmap
from ctypes import Structure, c_char, c_uint8, c_uint64, sizeof

SITES, WORKERS, THREADS, MAX_KINDS = 4, 3, 2, 128
LOSSY, CUT, GONE = UPSETS = range(3)
PATH = "/dev/shm/softhca-stress"


class Site(Structure):
    _fields_ = [("device", c_char * 16), ("netns", c_char * 48), ("gids", c_uint8 * 16 * 2),
                ("network", c_uint64), ("begun", c_uint64 * len(UPSETS)),
                ("ended", c_uint64 * len(UPSETS))]


class Lane(Structure):
    _fields_ = [("steps", c_uint64), ("story", c_char * 256), ("waits_for", c_char * 64)]


class Board(Structure):
    _fields_ = [("finish", c_uint64), ("failures", c_uint64), ("trials", c_uint64),
                ("abandoned", c_uint64), ("sites", Site * SITES),
                ("lanes", Lane * THREADS * WORKERS), ("counts", c_uint64 * MAX_KINDS)]


def create(size):
    if size != sizeof(Board):
        raise RuntimeError(f"the worker's board has {size} bytes, and ours {sizeof(Board)}")
    with open(PATH, "w+b", buffering=0) as file:
        file.write(bytes(size))
        return Board.from_buffer(mmap.mmap(file.fileno(), size))


@contextlib.contextmanager
def upsetting(entries, upset):
    """A trial on one of these sites that overlaps the block may be abandoned for this upset."""
    counters = [(entry, each) for entry in entries for each in range(upset + 1)]
    for entry, each in counters:
        entry.begun[each] += 1
    yield
    for entry, each in counters:
        entry.ended[each] += 1
