# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Exporting a region, importing it, taking it back, and hearing of that."""

import ctypes
import enum
import os
import select
from typing import Protocol, Self

from pyverbs.mr import DmaBufMR

from ._library import (EXPORT_OUTLIVE_OWNER, ExportAttr, RevokeEvent, check, descriptor, lib,
                       unsigned)
from ._objects import MR, PD, ibv_mr, ibv_pd


class HasFileno(Protocol):
    def fileno(self) -> int: ...


def fd_of(file: int | HasFileno) -> int:
    return unsigned("the descriptor", file if isinstance(file, int) else file.fileno(), 31)


class Descriptor:
    """Closed by close(), at the end of a `with` block, or with its last reference."""

    def __init__(self, fd: int) -> None:
        self._fd = fd

    def fileno(self) -> int:
        if self._fd < 0:
            raise ValueError(f"the {type(self).__name__} is closed")
        return self._fd

    def detach(self) -> int:
        """Return the descriptor, which the caller now has to close."""
        fd, self._fd = self.fileno(), -1
        return fd

    def close(self) -> None:
        if self._fd >= 0:
            os.close(self.detach())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self) -> None:
        self.close()


class Export(Descriptor):
    """
    What export_mr() returns. Closing it revokes nothing. It keeps a reference to the MR, which
    pyverbs deregisters with its last one.
    """

    def __init__(self, fd: int, mr: MR, length: int) -> None:
        super().__init__(fd)
        self.mr = mr
        self.length = length

    def revoke(self) -> None:
        """Once this returns, no importer touches the memory again."""
        revoke_export(self.mr, self)


class RevokeReason(enum.IntEnum):
    # One that is newer than this module.
    UNKNOWN = 0
    BY_OWNER = 1
    DEREGISTERED = 2
    OWNER_DIED = 3
    UNUSED = 4

    @classmethod
    def _missing_(cls, value: object) -> "RevokeReason":
        return cls.UNKNOWN


class Watch(Descriptor):
    """What watch_mr() returns. select, selectors and asyncio can wait for it too."""

    def wait(self, timeout: float | None = None) -> RevokeReason | None:
        """Why the import was revoked, or None if it still isn't after `timeout` seconds."""
        poll = select.poll()
        poll.register(self, select.POLLIN)
        if not poll.poll(None if timeout is None else max(timeout, 0) * 1000):
            return None
        event = RevokeEvent.from_buffer_copy(os.read(self.fileno(), ctypes.sizeof(RevokeEvent)))
        return RevokeReason(event.reason)


class Import(DmaBufMR):  # type: ignore[misc]
    """
    A DmaBufMR that holds the last reference to its PD is deregistered twice, which crashes. This
    one holds a second reference until it has been closed.
    """

    def __init__(self, pd: PD, length: int, access: int, fd: int, offset: int) -> None:
        self._pd = pd
        super().__init__(pd, length, access, fd, offset)

    def __del__(self) -> None:
        self.close()


def export_mr(mr: MR, access: int, *, offset: int = 0, length: int | None = None,
              outlive_owner: bool = False) -> Export:
    """Export `length` bytes of `mr`, or all from `offset` on. See softhcadv_export_mr(3)."""
    pointer = ibv_mr(mr)
    if length is None:
        length = max(mr.length - offset, 0)
    attr = ExportAttr(offset=unsigned("offset", offset, 64), length=unsigned("length", length, 64),
                      access=unsigned("access", access, 32),
                      flags=EXPORT_OUTLIVE_OWNER if outlive_owner else 0)
    return Export(descriptor(lib.softhcadv_export_mr(pointer, attr)), mr, length)


def import_mr(pd: PD, export: int | HasFileno, access: int, *, offset: int = 0,
              length: int | None = None) -> MR:
    """
    Import `length` bytes of an export, or all from `offset` on, as a pyverbs DmaBufMR. Work
    requests name each byte by its offset in the export. The read() and write() of a DmaBufMR
    don't work, for an export can't be mapped.
    """
    # pyverbs would crash on a PD that is closed.
    ibv_pd(pd)
    fd = fd_of(export)
    if length is None:
        length = max(os.fstat(fd).st_size - offset, 0)
    return Import(pd, length, access, fd, offset)


def revoke_export(mr: MR, export: int | HasFileno) -> None:
    """Revoke one export of `mr`. See softhcadv_revoke_export(3)."""
    check(lib.softhcadv_revoke_export(ibv_mr(mr), fd_of(export)))


def revoke_all_exports(mr: MR) -> None:
    """Revoke every export of `mr`, even those whose descriptors have been closed."""
    check(lib.softhcadv_revoke_all_exports(ibv_mr(mr)))


def watch_mr(mr: MR) -> Watch:
    """Watch an import for its revocation. See softhcadv_watch_mr(3)."""
    return Watch(descriptor(lib.softhcadv_watch_mr(ibv_mr(mr))))
