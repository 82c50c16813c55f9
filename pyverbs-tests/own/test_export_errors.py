# SPDX-License-Identifier: GPL-2.0
"""Each documented errno of exporting, importing, revoking and watching. None changes anything."""

import contextlib
import ctypes
import errno
import fcntl
import mmap
import os
import resource
import struct

import pyverbs.enums as e
import softhca
from softhca._library import EXPORT_WHOLE_MR, ExportAttr, descriptor, lib
from softhca._objects import IbvMr, ibv_mr, ibv_pd

from .sharing import READ_ONLY, READ_WRITE, SharingRig, imported, verbs

SIZE = 8192
LAST = (1 << 64) - 1
BAD_RANGES = [(0, 0), (SIZE, 0), (0, SIZE + 1), (1, SIZE), (SIZE, 1), (LAST, 2), (2, LAST),
              (1 << 63, 1 << 63), (1 << 32, 1)]
CLOSED = 9999

verbs.ibv_reg_dmabuf_mr.argtypes = [ctypes.c_void_p, *3 * [ctypes.c_uint64], *2 * [ctypes.c_int]]
verbs.ibv_reg_dmabuf_mr.restype = ctypes.c_void_p


def open_fds():
    return set(os.listdir("/proc/self/fd"))


def export_by_ioctl(context, handle, command):
    """Past the library, which never passes on what it doesn't know. These numbers are ABI."""
    ioctl, object_mr, driver_id, first_id, mandatory = 0xC018_1B01, 7, 0x5348, 0x1000, 1
    command, fd = ctypes.create_string_buffer(command, len(command)), ctypes.c_int32()
    attrs = [(0, handle), (len(command), ctypes.addressof(command)), (4, ctypes.addressof(fd))]
    message = struct.pack("4HQII", 24 + 16 * len(attrs), object_mr, first_id, len(attrs), 0,
                          driver_id, 0)
    for number, (length, data) in enumerate(attrs):
        message += struct.pack("4HQ", first_id + number, length, mandatory, 0, data)
    fcntl.ioctl(context.cmd_fd, ioctl, bytearray(message))
    return fd.value


@contextlib.contextmanager
def with_handle(mr, handle):
    structure = IbvMr.from_address(ibv_mr(mr))
    own, structure.handle = structure.handle, handle
    try:
        yield
    finally:
        structure.handle = own


@contextlib.contextmanager
def udmabuf():
    create = 0x4018_7542
    with (open(os.memfd_create("pages", os.MFD_ALLOW_SEALING)) as pages,
          open("/dev/udmabuf", "rb") as driver):
        os.truncate(pages.fileno(), SIZE)
        fcntl.fcntl(pages, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
        fd = fcntl.ioctl(driver, create, bytearray(struct.pack("IIQQ", pages.fileno(), 0, 0, SIZE)))
    try:
        yield fd
    finally:
        os.close(fd)


class Errors(SharingRig):
    def setUp(self):
        super().setUp()
        self.region = self.owner.region(SIZE)
        self.fd = self.export(self.region)
        self.alias = imported(self.far, self.fd)
        self.watched = self.watch(self.alias)
        self.fds = open_fds()

    def tearDown(self):
        self.assertEqual(open_fds(), self.fds)
        self.expect_told(self.watched, None)
        self.expect_open(self.alias, self.region)
        # Nothing was left behind that uses the export, or it would still be there.
        self.alias.mr.close()
        os.dup2(self.watched.fileno(), self.fd)
        self.expect_told(self.watched, softhca.RevokeReason.UNUSED)
        super().tearDown()

    def export_with(self, **fields):
        return descriptor(lib.softhcadv_export_mr(ibv_mr(self.region.mr), ExportAttr(**fields)))

    def test_ranges(self):
        for offset, length in BAD_RANGES:
            with self.subTest(offset=offset, length=length):
                with self.fails(errno.EINVAL):
                    self.export(self.region, offset=offset, length=length)
                with self.refused(errno.EINVAL):
                    imported(self.far, self.fd, offset=offset, length=length)

    def test_iova(self):
        # One differs from the offset within its page. With the other, the range wraps.
        for iova in (1, (1 << 64) - mmap.PAGESIZE):
            self.assertIsNone(verbs.ibv_reg_dmabuf_mr(ibv_pd(self.far.pd), 0, SIZE, iova, self.fd,
                                                      READ_ONLY))
            self.assertEqual(ctypes.get_errno(), errno.EINVAL)

    def test_senseless_rights(self):
        for access in (e.IBV_ACCESS_REMOTE_WRITE, e.IBV_ACCESS_REMOTE_ATOMIC,
                       e.IBV_ACCESS_LOCAL_WRITE | e.IBV_ACCESS_MW_BIND):
            with self.subTest(access=access):
                with self.fails(errno.EINVAL):
                    self.export(self.region, access)
                with self.refused(errno.EINVAL):
                    imported(self.far, self.fd, access)
        for access in (e.IBV_ACCESS_ZERO_BASED, e.IBV_ACCESS_RELAXED_ORDERING, 1 << 31):
            with self.subTest(access=access), self.fails(errno.EINVAL):
                self.export(self.region, access)

    def test_each_right_that_is_lacking(self):
        for right in (e.IBV_ACCESS_REMOTE_READ, e.IBV_ACCESS_REMOTE_WRITE,
                      e.IBV_ACCESS_REMOTE_ATOMIC):
            with self.subTest(right=right):
                region = self.owner.region(8, READ_WRITE & ~right)
                with self.fails(errno.EACCES):
                    self.export(region)
                with (softhca.export_mr(region.mr, READ_WRITE & ~right) as export,
                      self.refused(errno.EACCES)):
                    imported(self.far, export.fileno())

    def test_attr(self):
        unknown = [{"comp_mask": 1}, {"comp_mask": 1 << 63}, {"flags": 4}, {"flags": 1 << 31},
                   {"reserved": (1, 0, 0, 0)}, {"reserved": (0, 0, 0, 1 << 63)}]
        for fields in unknown:
            with self.subTest(**fields), self.fails(errno.EOPNOTSUPP):
                self.export_with(length=8, **fields)
        for fields in ({}, {"flags": EXPORT_WHOLE_MR, "offset": 1},
                       {"flags": EXPORT_WHOLE_MR, "length": SIZE}):
            with self.subTest(**fields), self.fails(errno.EINVAL):
                self.export_with(**fields)
        with open(self.export_with(flags=EXPORT_WHOLE_MR), "rb", buffering=0) as whole:
            self.assertEqual(whole.seek(0, os.SEEK_END), SIZE)

    def test_command(self):
        def export(flags=0, rest=(0, 0, 0)):
            return export_by_ioctl(self.owner.context, self.region.mr.handle,
                                   struct.pack(f"QQII{len(rest)}Q", 0, 8, 0, flags, *rest))

        for options in ({"flags": 2}, {"rest": (1, 0, 0)}, {"rest": (0, 0, 1)},
                        {"rest": (0, 0, 0, 1)}):
            with self.subTest(**options), self.fails(errno.EOPNOTSUPP):
                export(**options)
        os.close(export())
        os.close(export(rest=(0, 0, 0, 0)))

    def test_wrong_handles(self):
        mr, window = self.region.mr, self.owner.window(e.IBV_MW_TYPE_1)
        for handle, number in ((self.owner.pd.handle, errno.EINVAL), (window.handle, errno.EINVAL),
                               (12345, errno.ENOENT)):
            for call in (lambda: softhca.export_mr(mr, 0), lambda: softhca.watch_mr(mr),
                         lambda: softhca.revoke_export(mr, self.fd),
                         lambda: softhca.revoke_all_exports(mr)):
                with with_handle(mr, handle), self.fails(number):
                    call()

    def test_wrong_descriptors(self):
        with udmabuf() as foreign:
            for fd, number in ((CLOSED, errno.EBADF), (self.far.context.cmd_fd, errno.EINVAL),
                               (self.watched.fileno(), errno.EINVAL), (foreign, errno.EOPNOTSUPP)):
                with self.subTest(errno.errorcode[number]):
                    # Another driver's dma-buf can be registered, but is no export.
                    if fd != foreign:
                        with self.refused(number):
                            imported(self.far, fd, length=SIZE)
                    with self.fails(number):
                        softhca.revoke_export(self.region.mr, fd)

    def test_failed_export_is_no_way_to_revoke_all(self):
        self.assertEqual(lib.softhcadv_revoke_export(ibv_mr(self.region.mr), -1), errno.EBADF)
        self.assertEqual(ctypes.get_errno(), errno.EBADF)

    def test_only_the_owner_revokes(self):
        exported = self.owner.region(8)
        with softhca.export_mr(exported.mr, 0):
            for other in (self.alias, self.owner.region(8), exported):
                with self.fails(errno.EPERM):
                    softhca.revoke_export(other.mr, self.fd)
                softhca.revoke_all_exports(other.mr)

    def test_only_an_import_is_watched(self):
        with self.fails(errno.EINVAL):
            self.watch(self.region)

    def test_no_descriptor_is_free(self):
        limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
        try:
            for call, span in ((self.export, self.region), (self.export, self.alias),
                               (self.watch, self.alias)):
                with self.fails(errno.EMFILE):
                    call(span)
        finally:
            resource.setrlimit(resource.RLIMIT_NOFILE, limits)
