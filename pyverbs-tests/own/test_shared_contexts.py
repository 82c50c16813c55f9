# SPDX-License-Identifier: GPL-2.0
"""ibv_import_device(), ibv_import_pd() and ibv_import_mr(), in another process."""

import ctypes
import errno
import os
from dataclasses import replace
from types import SimpleNamespace

from pyverbs.device import Context
from pyverbs.mr import MR
from pyverbs.pd import PD

from harness import device

from .endpoint import Endpoint, Shape
from .host import Host, with_event_fd
from .memory import expect_bytes
from .processes import become_nobody
from .requests import SEND, WRITE, Request
from .sharing import SharingRig, imported


class Guest(Host):
    """A host whose context and PD are another's."""

    def __init__(self, cmd_fd, pd_handle):
        self.device, self.regions, self.kept, self.ip_version = device.find(), [], [], 4
        self.context, self.async_fd = with_event_fd(lambda: Context(cmd_fd=cmd_fd))
        self.pd = PD(self.context, handle=pd_handle)


def take_from_parent(fd):
    taken = ctypes.CDLL(None, use_errno=True).pidfd_getfd(os.pidfd_open(os.getppid()), fd, 0)
    if taken < 0:
        raise OSError(ctypes.get_errno(), "pidfd_getfd")
    return taken


class SharedContexts(SharingRig):
    def share(self, way, other_user):
        """The importer sends from the owner's region to near, which then writes to that region."""
        region, into, source = self.owner.region(5000), self.near.region(5000), self.near.region(99)
        cmd_fd, client = self.owner.context.cmd_fd, self.endpoint(self.near)
        pd_handle, mr_handle = self.owner.pd.handle, region.mr.handle

        def importer(line):
            _, sent = line.receive_with_fds()
            fd = sent[0] if sent else cmd_fd if way == "fork" else take_from_parent(cmd_fd)
            if other_user:
                become_nobody()
            guest = Guest(fd, pd_handle)
            mr = MR(guest.pd, handle=mr_handle)
            self.assertEqual((mr.lkey, mr.rkey, mr.length), (region.lkey, region.rkey, 5000))
            qp = Endpoint(guest, Shape())
            qp.connect(client)
            line.send(qp.qpn)
            line.receive()
            qp.run(Request(SEND, replace(region, mr=mr)))
            line.receive()
            qp.qp.close()
            mr.unimport()
            guest.pd.unimport()
            guest.close()

        process = self.process(importer, inherit=way == "fork")
        process.send(fds=[cmd_fd] if way == "socket" else [])
        client.connect(SimpleNamespace(qpn=process.receive()))
        wr_id = client.receive(into)
        process.send()
        self.expect_message(client, wr_id, into, region.data)
        client.run(Request(WRITE, source, region))
        expect_bytes(region.at(0, 99), source.data)
        process.send()
        process.finish()

        # To unimport, close and exit destroys nothing.
        self.expect_open(region, region, self.owner)

    def test_scm_rights(self):
        self.share("socket", other_user=False)

    def test_scm_rights_to_another_user(self):
        self.share("socket", other_user=True)

    def test_pidfd_getfd(self):
        self.share("pidfd", other_user=True)

    def test_fork(self):
        self.share("fork", other_user=False)

    def test_fork_to_another_user(self):
        self.share("fork", other_user=True)

    def guest(self, pd_handle):
        guest = Guest(os.dup(self.owner.context.cmd_fd), pd_handle)
        self.addCleanup(guest.close)
        return guest

    def test_wrong_handles(self):
        guest = self.guest(self.owner.pd.handle)
        for handle, number in ((self.owner.pd.handle, errno.EINVAL), (12345, errno.ENOENT)):
            with self.subTest(handle=handle), self.refused(number):
                MR(guest.pd, handle=handle)
        with self.refused(errno.EINVAL):
            self.guest(self.owner.region(8).mr.handle).region(8)

    def test_descriptor_without_a_context(self):
        fd = os.open(os.readlink(f"/proc/self/fd/{self.owner.context.cmd_fd}"), os.O_RDWR)
        with self.refused(errno.EINVAL):
            Context(cmd_fd=fd)
        # It is still ours to close.
        os.close(fd)

    def test_imported_mr_can_be_exported(self):
        region, guest = self.owner.region(100), self.guest(self.owner.pd.handle)
        handle = replace(region, mr=guest.keep(MR(guest.pd, handle=region.mr.handle)))
        self.expect_open(imported(self.far, self.export(handle)), region)
