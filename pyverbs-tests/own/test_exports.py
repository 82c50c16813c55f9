# SPDX-License-Identifier: GPL-2.0
"""An import reaches the bytes that were exported, with the rights that were given, and no more."""

import errno
import mmap
import os
import struct
from types import SimpleNamespace

import pyverbs.enums as e
import softhca

from harness import device

from .endpoint import ERR, Endpoint, Shape
from .host import Host
from .memory import expect_bytes
from .processes import become_nobody
from .requests import ATOMIC_WRITE, CMP_SWAP, FETCH_ADD, READ, SEND, WRITE, Request
from .sharing import READ_ONLY, READ_WRITE, SharingRig, imported

WRITE_RIGHTS = [e.IBV_ACCESS_LOCAL_WRITE, e.IBV_ACCESS_LOCAL_WRITE | e.IBV_ACCESS_REMOTE_WRITE,
                e.IBV_ACCESS_LOCAL_WRITE | e.IBV_ACCESS_REMOTE_ATOMIC]


class Data(SharingRig):
    def test_every_operation(self):
        region = self.owner.region(70000)
        alias = imported(self.far, self.export(region))
        self.assertNotEqual(alias.rkey, region.rkey)
        self.expect_open(alias, region)
        self.expect_readable(alias, region)

        a, b = self.pair()
        source = self.near.region(70000)
        wr_id = b.receive(alias)
        a.run(Request(SEND, source))
        b.received(wr_id, byte_len=70000)
        expect_bytes(region, source.data)

        source = self.near.region(70000)
        b.run(Request(READ, alias, source))
        expect_bytes(region, source.data)

        old = self.near.region(8)
        region.at(64, 8).store(struct.pack("Q", 40))
        a.run(Request(FETCH_ADD, old, alias.at(64, 8), compare_add=2))
        expect_bytes(old, struct.pack("Q", 40))
        expect_bytes(region.at(64, 8), struct.pack("Q", 42))

    def test_ranges_narrow(self):
        region = self.owner.region(30000)
        first = imported(self.far, self.export(region, offset=4099, length=20000), offset=5001,
                         length=9000)
        second = imported(self.far, self.export(first, offset=77, length=8000), offset=3)
        for alias, original in ((first, region.at(9100, 9000)), (second, region.at(9180, 7997))):
            self.expect_open(alias, original)
            for outside in (alias.at(-1, 1), alias.at(alias.length, 1)):
                self.expect_fenced(outside)

    def test_atomic_that_is_aligned_only_in_the_import(self):
        # These eight bytes lie across the end of a page.
        alias = imported(self.far, self.export(self.owner.region(100), offset=21, length=8))
        a, _ = self.pair()
        a.run(Request(FETCH_ADD, self.near.region(8), alias, compare_add=1),
              e.IBV_WC_REM_INV_REQ_ERR)
        self.far.expect_events(e.IBV_EVENT_QP_REQ_ERR)

    def test_keys_stay_in_their_pds(self):
        region = self.owner.region(8)
        alias = imported(self.far, self.export(region))
        self.expect_fenced(region, self.far)
        self.expect_fenced(alias, self.owner)

    def test_descriptor(self):
        region = self.owner.region(10000)
        with softhca.export_mr(region.mr, READ_WRITE, offset=1, length=4321) as export:
            self.assertFalse(os.get_inheritable(export.fileno()))
            self.assertEqual(os.lseek(export.fileno(), 0, os.SEEK_END), 4321)
            for flags in (mmap.MAP_SHARED, mmap.MAP_PRIVATE):
                with self.fails(errno.EINVAL):
                    mmap.mmap(export.fileno(), 4096, flags, mmap.PROT_READ)
            alias = imported(self.far, export.fileno())
        self.expect_open(alias, region.at(1, 4321))

    def test_longest_chain(self):
        alias = region = self.owner.region(100)
        for _ in range(8):
            alias = imported(self.far, self.export(alias, offset=1))
        with self.fails(errno.ELOOP):
            self.export(alias)
        self.expect_open(alias, region.at(8, 92))

    def test_another_process_and_user(self):
        region, client = self.owner.region(9000), self.endpoint(self.near)

        def importer(line):
            become_nobody()
            host = Host(device.find())
            alias = imported(host, line.receive_with_fds()[1][0])
            qp = Endpoint(host, Shape())
            qp.connect(client)
            line.send((qp.qpn, alias.rkey))
            line.receive()

        process = self.process(importer)
        process.send(fds=[self.export(region)])
        qpn, rkey = process.receive()
        client.connect(SimpleNamespace(qpn=qpn))
        alias = region.at(-region.addr, 9000).keyed(rkey)
        into, source = self.near.region(9000), self.near.region(9000)
        client.run(Request(READ, into, alias))
        expect_bytes(into, region.data)
        client.run(Request(WRITE, source, alias))
        expect_bytes(region, source.data)
        process.send()
        process.finish()


class ReadOnly(SharingRig):
    """tearDown() checks that no byte has changed."""

    def setUp(self):
        super().setUp()
        self.region = self.owner.region(4096)
        self.fd = self.export(self.region, READ_ONLY)
        self.alias = imported(self.far, self.fd, READ_ONLY)

    def test_reads(self):
        self.expect_readable(self.alias, self.region)
        a, b = self.pair()
        into = self.near.region(4096)
        wr_id = a.receive(into)
        b.run(Request(SEND, self.alias))
        self.expect_message(a, wr_id, into, self.region.data)

    def test_remote_writes(self):
        (now,) = struct.unpack_from("Q", self.region.data)
        for opcode in (WRITE, FETCH_ADD, CMP_SWAP, ATOMIC_WRITE):
            with self.subTest(opcode=opcode):
                a, _ = self.pair(near={"builders": True})
                a.run(Request(opcode, self.near.region(8), self.alias.at(0, 8), compare_add=now),
                      e.IBV_WC_REM_ACCESS_ERR)
                self.far.expect_events(e.IBV_EVENT_QP_ACCESS_ERR)

    def test_receive(self):
        a, b = self.pair()
        wr_id = b.receive(self.alias)
        a.run(Request(SEND, self.near.region(8)), e.IBV_WC_REM_OP_ERR)
        b.received(wr_id, e.IBV_WC_LOC_PROT_ERR)

    def test_responses(self):
        for opcode in (READ, FETCH_ADD):
            with self.subTest(opcode=opcode):
                _, b = self.pair()
                b.run(Request(opcode, self.alias.at(0, 8), self.near.region(8), compare_add=0),
                      e.IBV_WC_LOC_PROT_ERR)
                b.expect_state(ERR)

    def test_wider_import_or_second_export(self):
        for access in WRITE_RIGHTS:
            with self.subTest(access=access):
                with self.refused(errno.EACCES):
                    imported(self.far, self.fd, access)
                with self.fails(errno.EACCES):
                    self.export(self.alias, access)

    def test_second_export_is_read_only_too(self):
        fd = self.export(self.alias, READ_ONLY)
        with self.refused(errno.EACCES):
            imported(self.far, fd, e.IBV_ACCESS_LOCAL_WRITE)
        second = imported(self.far, fd, READ_ONLY)
        self.expect_readable(second, self.region)
        self.expect_denied(Request(WRITE, self.far.region(8), second))

    def test_import_that_gave_up_a_right_cannot_pass_it_on(self):
        narrow = imported(self.far, self.export(self.region), READ_ONLY)
        self.expect_denied(Request(WRITE, self.far.region(8), narrow))
        with self.fails(errno.EACCES):
            self.export(narrow, e.IBV_ACCESS_LOCAL_WRITE)

    def test_descriptor_cannot_be_written(self):
        with self.fails(errno.EACCES):
            mmap.mmap(self.fd, 4096)
        with self.fails(errno.EBADF):
            os.write(self.fd, b"x")
