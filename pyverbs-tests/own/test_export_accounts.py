# SPDX-License-Identifier: GPL-2.0
"""Who is charged for exported pages, and what `rdma resource` tells an administrator of them."""

import errno
import mmap
import os
import re
import resource
import subprocess
from pathlib import Path

import pyverbs.enums as e
import softhca

from harness import device

from .host import Host
from .memory import expect_bytes
from .processes import NOBODY, become_nobody
from .requests import BIND, Request
from .sharing import (READ_ONLY, READ_WRITE, SharingRig, deregister, imported, listed_mrs, looped,
                      register)

PAGE = mmap.PAGESIZE


def pinned_bytes(span):
    return ((span.addr + span.length - 1) // PAGE - span.addr // PAGE + 1) * PAGE


def vm_pin():
    return 1024 * int(re.search(r"VmPin:\s*(\d+)", Path("/proc/self/status").read_text())[1])


class Charges(SharingRig):
    def test_vm_pin_counts_once(self):
        before = vm_pin()
        region = self.owner.region(100000)
        self.assertEqual(vm_pin() - before, pinned_bytes(region))
        alias = imported(self.far, self.export(region))
        imported(self.near, self.export(alias))
        self.assertEqual(vm_pin() - before, pinned_bytes(region))
        region.mr.close()
        self.assertEqual(vm_pin(), before)

    def test_owner_pays_for_an_outliving_export(self):
        before = vm_pin()
        region = self.owner.region(100000)
        with softhca.export_mr(region.mr, READ_WRITE, length=1, outlive_owner=True) as export:
            region.mr.close()
            alias = imported(self.far, export.fileno())
        self.assertEqual(vm_pin() - before, pinned_bytes(region))
        alias.mr.close()
        self.assertEqual(vm_pin(), before)

    def test_memlock_counts_once(self):
        def importer(line):
            resource.setrlimit(resource.RLIMIT_MEMLOCK, (3 * PAGE, 3 * PAGE))
            become_nobody()
            host = Host(device.find())
            _, (fd,) = line.receive_with_fds()
            aliases = [imported(host, fd) for _ in range(3)]
            self.assertEqual(vm_pin(), 0)
            with self.refused(errno.ENOMEM):
                host.region(region.length)
            # All of its own allowance is left.
            self.expect_open(aliases[-1].at(0, part.length), part, host)

        region = self.shared_span(64 * PAGE)
        part = region.at(0, PAGE + 99)
        process = self.process(importer)
        process.send(fds=[self.export(register(self.owner, region))])
        process.finish()
        expect_bytes(part, part.data[::-1])


class Listing(SharingRig):
    """Other files run at the same time, so each MR here is known by a length of its own."""

    def expect_listed(self, **by_length):
        """Each argument is a length and the attributes of its MR, or None. Returns those MRs."""
        mrs, found = listed_mrs(), {}
        for name, (length, wanted) in by_length.items():
            matches = [mr for mr in mrs if mr["mrlen"] == length]
            self.assertEqual(len(matches), wanted is not None, f"{name}: {matches}")
            if matches:
                found[name] = matches[0]
                self.assertEqual({key: matches[0].get(key) for key in wanted}, wanted, matches[0])
        return found

    def test_life_of_an_export(self):
        region, private = self.owner.region(54321), self.owner.region(54320)
        fd = self.export(region)
        aliases = [imported(self.far, fd, length=54319), imported(self.near, fd, length=8),
                   imported(self.far, self.export(region), length=8)]
        ours = {"owner_pid": os.getpid(), "pinned_bytes": pinned_bytes(region)}
        found = self.expect_listed(
            private=(private.length, {**ours, "state": "private", "exports": 0, "importers": 0}),
            region=(54321, {**ours, "state": "exported", "exports": 2, "importers": 3}),
            alias=(54319, {"state": "imported", "pinned_bytes": 0, "origin_pid": os.getpid(),
                           "origin_dev": device.find().name}))
        self.assertEqual(found["alias"]["origin_mrn"], found["region"]["mrn"])

        aliases[1].mr.close()
        text = subprocess.run("rdma resource show mr -dd".split(), stdout=subprocess.PIPE,
                              text=True, check=True, user=NOBODY).stdout
        self.assertRegex(text, rf"mrlen 54321 .*\s*(drv_)?state exported (drv_)?owner_pid "
                               rf"{os.getpid()} .*exports 2 (drv_)?importers 2\b")

        softhca.revoke_all_exports(region.mr)
        self.expect_listed(
            region=(54321, {**ours, "state": "revoked", "exports": 0, "importers": 0}),
            alias=(54319, {"state": "revoked", "pinned_bytes": 0}))

    def test_export_that_outlives_its_owner(self):
        def owner(line):
            Path("/proc/self/comm").write_text("lender")
            become_nobody()
            host = Host(device.find())
            export = softhca.export_mr(register(host, region).mr, READ_WRITE, outlive_owner=True)
            line.send(fds=[export.fileno()])
            line.receive()

        region = self.shared_span(54311)
        process = self.process(owner)
        _, (fd,) = process.receive_with_fds()
        alias = imported(self.far, fd, length=54310)
        os.close(fd)
        process.kill()
        found = self.expect_listed(
            region=(54311, {"state": "orphaned", "owner_pid": process.pid, "owner_uid": NOBODY,
                            "owner_comm": "lender", "pinned_bytes": pinned_bytes(region),
                            "exports": 1, "importers": 1}),
            alias=(54310, {"state": "imported", "origin_pid": process.pid}))
        self.assertEqual(found["alias"]["origin_mrn"], found["region"]["mrn"])
        alias.mr.close()
        self.expect_listed(region=(54311, None))

    def test_refused_deregistration(self):
        region, window = self.owner.region(54281), self.owner.window(e.IBV_MW_TYPE_2)
        alias = imported(self.far, self.export(region), length=8)
        looped(self.owner).run(Request(BIND, remote=region, window=window, window_access=READ_ONLY))
        with self.refused(errno.EBUSY):
            region.mr.close()
        self.expect_listed(region=(54281, {"state": "exported", "importers": 1,
                                           "pinned_bytes": pinned_bytes(region)}))
        self.expect_open(alias, region.at(0, 8))
        window.close()
        region.mr.close()
        self.expect_listed(region=(54281, None))

    def test_region_of_a_dead_process(self):
        region = self.shared_span(54301)
        process = self.process(lambda line: line.send(register(self.owner, region).mr.handle),
                               inherit=True)
        self.addCleanup(deregister, self.owner.pd, process.receive())
        process.finish()
        self.expect_listed(region=(54301, {"state": "orphaned", "owner_pid": process.pid,
                                           "pinned_bytes": pinned_bytes(region)}))
