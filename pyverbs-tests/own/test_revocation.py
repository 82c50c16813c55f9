# SPDX-License-Identifier: GPL-2.0
"""What ends an export, what doesn't, and how the importer hears of it."""

import errno
import os
import select
import signal
import struct
import threading
from dataclasses import replace

import pyverbs.enums as e
import softhca
from pyverbs.device import Context
from pyverbs.mr import MR
from pyverbs.pd import PD
from softhca import RevokeReason

from harness import device

from .endpoint import RTS, SQD
from .host import PATIENCE, QUIET, Host, eventually
from .processes import Process, address_space_held
from .requests import READ, SEND, WRITE, Request
from .sharing import READ_WRITE, SharingRig, deregister, imported, listed_mrs, looped, register


class RevocationRig(SharingRig):
    def expect_end(self, fd, region, end, reason):
        """Calling `end` fences an import of `fd`, and an import of what that exported."""
        alias = imported(self.far, fd)
        second_fd = self.export(alias, outlive_owner=True)
        second = imported(self.far, second_fd)
        watches = [self.watch(alias), self.watch(second)]
        self.expect_open(second, region)
        with select.epoll() as epoll:
            for watch in watches:
                epoll.register(watch, select.EPOLLIN | select.EPOLLET)
            self.assertEqual(epoll.poll(0), [])
            end()
            self.assertCountEqual(epoll.poll(0), [(w.fileno(), select.EPOLLIN) for w in watches])

        for span, export, watch in zip((alias, second), (fd, second_fd), watches):
            self.expect_told(watch, reason)
            self.expect_fenced(span)
            self.expect_told(self.watch(span), reason)
            with self.refused(errno.EKEYREVOKED):
                imported(self.far, export)
            with self.fails(errno.EKEYREVOKED):
                self.export(span)
        alias.mr.close()
        second.mr.close()
        self.expect_told(watches[0], reason)


class Revoking(RevocationRig):
    def test_one_export(self):
        region = self.owner.region(100)
        fd, other = self.export(region), imported(self.far, self.export(region))
        self.expect_end(fd, region, lambda: softhca.revoke_export(region.mr, fd),
                        RevokeReason.BY_OWNER)
        softhca.revoke_export(region.mr, fd)
        self.expect_told(self.watch(other), None)
        self.expect_open(other, region)
        self.expect_open(region, region, self.owner)

    def test_all_exports(self):
        region = self.owner.region(100)
        with softhca.export_mr(region.mr, READ_WRITE, outlive_owner=True) as closed:
            other = imported(self.far, closed.fileno())
        self.expect_end(self.export(region), region, lambda: softhca.revoke_all_exports(region.mr),
                        RevokeReason.BY_OWNER)
        self.expect_fenced(other)
        softhca.revoke_all_exports(region.mr)
        self.expect_open(imported(self.far, self.export(region)), region)

    def test_deregistration(self):
        region = self.owner.region(100)
        self.expect_end(self.export(region), region, region.mr.close, RevokeReason.DEREGISTERED)

    def test_importer_takes_back_only_what_it_lent(self):
        region = self.owner.region(100)
        alias = imported(self.far, self.export(region))
        fd = self.export(alias)
        self.expect_end(fd, region, lambda: softhca.revoke_export(alias.mr, fd),
                        RevokeReason.BY_OWNER)
        self.expect_open(alias, region)

    def test_requests_that_were_posted_before(self):
        region = self.owner.region(100)
        alias = imported(self.far, self.export(region))
        (a, b), (_, d) = self.pair(), self.pair()
        wr_id, held = b.receive(alias), Request(WRITE, alias, self.near.region(100))
        d.move(SQD)
        d.post(held)
        softhca.revoke_all_exports(region.mr)
        a.run(Request(SEND, self.near.region(8)), e.IBV_WC_REM_OP_ERR)
        b.received(wr_id, e.IBV_WC_LOC_PROT_ERR)
        d.move(RTS)
        d.sent(held, e.IBV_WC_LOC_PROT_ERR)

    def test_stopped_importer_delays_nothing(self):
        def importer(line):
            host = Host(device.find())
            alias = imported(host, line.receive_with_fds()[1][0])
            watch, qp, ours = softhca.watch_mr(alias.mr), looped(host), host.region(alias.length)
            qp.post(*(Request(READ, alias, ours) for _ in range(16)))
            line.send()
            line.send(watch.wait(3 * PATIENCE))
            looped(host).run(Request(WRITE, alias, ours), e.IBV_WC_LOC_PROT_ERR)

        for end, reason in ((softhca.revoke_all_exports, RevokeReason.BY_OWNER),
                            (MR.close, RevokeReason.DEREGISTERED)):
            region, process = self.owner.region(1 << 19), self.process(importer)
            process.send(fds=[self.export(region)])
            process.receive()
            process.stop()
            end(region.mr)
            region.store(bytes(region.length))
            os.kill(process.pid, signal.SIGCONT)
            self.assertIs(process.receive(), reason)
            process.finish()


class Watching(SharingRig):
    def setUp(self):
        super().setUp()
        self.region = self.owner.region(8)
        self.fd = self.watch(imported(self.far, self.export(self.region))).fileno()

    def test_read_without_blocking(self):
        self.assertFalse(os.get_inheritable(self.fd))
        os.set_blocking(self.fd, False)
        with self.fails(errno.EAGAIN):
            os.read(self.fd, 32)
        softhca.revoke_all_exports(self.region.mr)
        event = struct.pack("I28x", RevokeReason.BY_OWNER)
        for size in (32, 32, 4, 100):
            self.assertEqual(os.read(self.fd, size), event[:size])
        with self.fails(errno.EINVAL):
            os.read(self.fd, 3)

    def test_read_and_poll_block(self):
        poll, results = select.poll(), {}
        poll.register(self.fd, select.POLLIN)
        threads = [threading.Thread(target=call, daemon=True) for call in (
            lambda: results.update(read=os.read(self.fd, 4)),
            lambda: results.update(poll=poll.poll()))]
        for thread in threads:
            thread.start()
            thread.join(QUIET)
        self.assertEqual(results, {})
        self.region.mr.close()
        for thread in threads:
            thread.join(PATIENCE)
        self.assertEqual(results, {"read": struct.pack("I", RevokeReason.DEREGISTERED),
                                   "poll": [(self.fd, select.POLLIN)]})


class Death(RevocationRig):
    def test_kill(self):
        region = self.shared_span(100)
        owner, fd = self.lender(region)
        self.expect_end(fd, region, owner.kill, RevokeReason.OWNER_DIED)

    def test_exec(self):
        def become_echo(line):
            line.receive()
            os.dup2(line.socket.fileno(), 1)
            os.execvp("echo", ["echo"])

        def end():
            owner.send()
            self.assertEqual(owner.socket.recv(1), b"\n")

        region = self.shared_span(100)
        owner, fd = self.lender(region, become_echo)
        self.expect_end(fd, region, end, RevokeReason.OWNER_DIED)

    def test_child_keeps_the_context(self):
        def fork(line):
            child = Process(lambda _: line.send(line.receive()), inherit=True)
            line.send(child.pid)
            signal.pause()

        region = self.shared_span(100)
        owner, fd = self.lender(region, fork)
        owner.receive()
        self.expect_end(fd, region, owner.kill, RevokeReason.OWNER_DIED)
        owner.send("still there")
        self.assertEqual(owner.receive(), "still there")

    def test_registrar_of_a_shared_context(self):
        def registrar(line):
            line.send(register(host, region).mr.handle)
            line.receive()

        region, host = self.shared_span(100), self.owner
        process = self.process(registrar, inherit=True)
        ours = replace(region, mr=MR(host.pd, handle=process.receive()))
        self.addCleanup(deregister, host.pd, ours.mr.handle)
        self.expect_end(self.export(ours), region, process.kill, RevokeReason.OWNER_DIED)
        for outlive_owner in (False, True):
            with self.fails(errno.EOWNERDEAD):
                self.export(ours, outlive_owner=outlive_owner)
        # The MR itself lives on, as on hardware.
        self.expect_open(ours.keyed(ours.mr.lkey), region, self.owner)

    def test_held_address_space_puts_nothing_off(self):
        def exporter(line):
            line.send(fds=[self.export(region)])
            line.receive()

        # The context stays open, so only the death itself can revoke.
        region = self.owner.region(54271)
        process = self.process(exporter, inherit=True)
        _, (fd,) = process.receive_with_fds()
        self.addCleanup(os.close, fd)
        alias = imported(self.far, fd, length=8)
        watch = self.watch(alias)
        with address_space_held(process.pid):
            self.expect_told(watch, None)
            process.kill()
            self.assertIs(watch.wait(PATIENCE), RevokeReason.OWNER_DIED)
            # The news comes just before the fence, and the count falls just after it.
            self.assertTrue(eventually(lambda: [mr["exports"] for mr in listed_mrs()
                                                if mr["mrlen"] == region.length] == [0]))
            self.expect_fenced(alias)

    def expect_death_of_held_owner(self, end):
        """A ring would keep the context open for as long as the address space. It has none."""
        def owner(line):
            mr = MR(PD(Context(name=device.find().name)), 8, READ_WRITE)
            export = softhca.export_mr(mr, READ_WRITE)
            line.send(fds=[export.fileno()])
            line.receive()
            end()

        process = self.process(owner)
        _, (fd,) = process.receive_with_fds()
        self.addCleanup(os.close, fd)
        watch = self.watch(imported(self.far, fd))
        with address_space_held(process.pid):
            process.send()
            self.assertIs(watch.wait(PATIENCE), RevokeReason.OWNER_DIED)

    def test_exit_closes_the_context_of_a_held_address_space(self):
        self.expect_death_of_held_owner(lambda: os._exit(0))

    def test_exec_closes_the_context_of_a_held_address_space(self):
        self.expect_death_of_held_owner(lambda: os.execvp("sleep", ["sleep", "infinity"]))

    def test_exporter_of_a_shared_context(self):
        def exporter(line):
            line.send(fds=[self.export(region)])
            line.receive()

        region = self.owner.region(100)
        ours = imported(self.far, self.export(region))
        process = self.process(exporter, inherit=True)
        _, (fd,) = process.receive_with_fds()
        self.addCleanup(os.close, fd)
        self.expect_end(fd, region, process.kill, RevokeReason.OWNER_DIED)
        self.expect_open(ours, region)

    def test_child_or_thread_ends_nothing(self):
        region, fds = self.owner.region(100), []
        thread = threading.Thread(target=lambda: fds.append(self.export(region)))
        thread.start()
        thread.join()
        self.process(lambda line: None, inherit=True).finish()
        self.expect_open(imported(self.far, fds[0]), region)


class Outliving(RevocationRig):
    def test_deregistration(self):
        region = self.owner.region(100)
        fd = self.export(region, outlive_owner=True)
        early, mortal = imported(self.far, fd), imported(self.far, self.export(region))
        region.mr.close()
        self.expect_fenced(mortal)
        self.expect_fenced(region, self.owner)
        for alias in (early, imported(self.far, fd)):
            self.expect_open(alias, region)
            self.expect_told(self.watch(alias), None)

    def test_death(self):
        region = self.shared_span(100)
        owner, fd = self.lender(region, outlive_owner=True)
        early = imported(self.far, fd)
        owner.kill()
        for alias in (early, imported(self.far, self.export(imported(self.far, fd)))):
            self.expect_open(alias, region)
            self.expect_told(self.watch(alias), None)

    def test_owner_can_still_revoke(self):
        region = self.owner.region(100)
        fd = self.export(region, outlive_owner=True)
        self.expect_end(fd, region, lambda: softhca.revoke_export(region.mr, fd),
                        RevokeReason.BY_OWNER)

    def test_revocation_passes_an_importer_that_has_gone(self):
        region = self.owner.region(100)
        middle = imported(self.near, self.export(region))
        fd = self.export(middle, outlive_owner=True)
        middle.mr.close()
        self.expect_end(fd, region, region.mr.close, RevokeReason.DEREGISTERED)
