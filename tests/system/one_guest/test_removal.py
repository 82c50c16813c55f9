# SPDX-License-Identifier: GPL-2.0
"""Deleting a device, its NIC or its namespace, and unloading the modules, leave nothing behind."""

import errno
import socket
import unittest
from pathlib import Path

import case
import hosts
from hosts import HERE, eventually
from workloads import perftest

ROCE_PORT = 4791
PROMPT = 20
KTHREADD = 2
TOP_MODULE = "softhca" if hosts.NATIVE else "rdma_rxe"


def port_is_free(host):
    """For each IP version."""
    def can_bind(family):
        with hosts.inside(host), socket.socket(family, socket.SOCK_DGRAM) as probe:
            if family == socket.AF_INET6:
                probe.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
            try:
                probe.bind(("", ROCE_PORT))
            except OSError as error:
                if error.errno != errno.EADDRINUSE:
                    raise
                return False
            return True

    return [can_bind(family) for family in (socket.AF_INET, socket.AF_INET6)]


def kernel_threads():
    """Without the workqueues' pools, which come and go; "kworker/R-" is a workqueue's own."""
    names = HERE.run(f"ps --ppid {KTHREADD} -o comm=").splitlines()
    return sorted(name for name in names
                  if not name.startswith("kworker/") or name.startswith("kworker/R-"))


def pinned_pages():
    # Each CPU keeps its latest changes to itself until it is asked.
    Path("/proc/sys/vm/stat_refresh").write_text("1")
    counts = dict(line.split() for line in Path("/proc/vmstat").read_text().splitlines())
    return int(counts["nr_foll_pin_acquired"]) - int(counts["nr_foll_pin_released"])


class Traffic(case.Case):
    def start_traffic(self):
        def moved():
            counters = self.client.counters()
            return counters["sent_pkts"] + counters.get("local_requests", 0)

        before = moved()
        jobs = self.start_pair(perftest("ib_write_bw", 4, "-b -q 2 -t 8 --run_infinitely"), 4)
        eventually(lambda: moved() > before + 200 or any(job.status is not None for job in jobs),
                   "traffic to flow")
        for job in jobs:
            self.assertIsNone(job.status, job)
        self.assertGreater(pinned_pages(), 0)
        return jobs

    def assert_unpinned(self, jobs):
        for job in jobs:
            job.kill()
        eventually(lambda: pinned_pages() == 0, "every page to be unpinned", PROMPT)


class Devices(Traffic):
    def setUp(self):
        super().setUp()
        self.threads = kernel_threads()
        self.client, self.server = self.enterContext(hosts.namespaces())
        self.assertEqual(port_is_free(self.client), [False, False])

    def assert_gone(self):
        eventually(lambda: hosts.devices() == {HERE.device}, "the devices to go", PROMPT)
        eventually(lambda: kernel_threads() == self.threads, "their threads to go", PROMPT)

    def assert_ports_free(self):
        for host in (self.client, self.server):
            eventually(lambda: all(port_is_free(host)), f"port {ROCE_PORT} to be free", PROMPT)

    def delete_links(self):
        for host in (self.server, self.client):
            host.run(f"rdma link delete {host.device}", PROMPT)

    def test_link_deleted_and_added_again(self):
        self.exchange(4)
        self.delete_links()
        self.assert_gone()
        self.assert_ports_free()
        for host in (self.client, self.server):
            host.add_device()
        self.exchange(4)

    def test_link_deleted_in_use(self):
        jobs = self.start_traffic()
        self.delete_links()
        self.assert_unpinned(jobs)
        self.assert_gone()
        self.assert_ports_free()

    def test_nic_deleted_in_use(self):
        jobs = self.start_traffic()
        self.client.run(f"ip link delete {self.client.netdev}", PROMPT)
        eventually(lambda: hosts.devices() == {HERE.device}, "the devices to go", PROMPT)
        self.assert_unpinned(jobs)
        self.assert_gone()
        self.assert_ports_free()

    def test_namespace_deleted(self):
        self.exchange(4)
        HERE.run(f"ip netns delete {self.client.namespace} && "
                 f"ip netns delete {self.server.namespace}", PROMPT)
        self.assert_gone()

    def test_namespace_ends_with_its_programs(self):
        jobs = self.start_traffic()
        HERE.run(f"ip netns delete {self.client.namespace} && "
                 f"ip netns delete {self.server.namespace}", PROMPT)
        self.assert_unpinned(jobs)
        self.assert_gone()


class Modules(Traffic):
    link = "local"

    def setUp(self):
        super().setUp()
        self.addCleanup(self.load)

    def load(self):
        HERE.run(f"modprobe {TOP_MODULE}")
        if HERE.device not in hosts.devices():
            HERE.add_device()

    def wait_for_workers(self):
        """A program's worker thread pins the module until a moment after its last QP has gone."""
        module = Path("/sys/module/softhca")
        holders = len(list((module / "holders").iterdir()))
        eventually(lambda: int((module / "refcnt").read_text()) == holders,
                   "the workers to end", PROMPT)

    def unload(self):
        self.wait_for_workers()
        # Not "modprobe -r", which would take ib_core and its threads along.
        HERE.run("rmmod softhca" if hosts.NATIVE else "rmmod rdma_rxe softhca", PROMPT)
        self.assertFalse(Path("/sys/module/softhca").exists())
        self.assertEqual(hosts.devices(), set())
        self.assertEqual(port_is_free(HERE), [True, True])

    def leftovers(self):
        """An allocation whose caller has no name any more was made by a module that has gone."""
        areas = [line.split() for line in Path("/proc/vmallocinfo").read_text().splitlines()]
        return kernel_threads(), sum(area[2].startswith("0x") for area in areas if len(area) > 2)

    def test_unload_leaves_nothing_and_reload_works(self):
        HERE.run(f"rdma link delete {HERE.device}", PROMPT)
        self.unload()
        clean = self.leftovers()

        self.load()
        for wire in (False, True):
            HERE.force_wire(wire)
            self.exchange(4)
        HERE.run(f"rdma link delete {HERE.device}", PROMPT)
        self.unload()
        self.assertEqual(self.leftovers(), clean)
        self.assertEqual(pinned_pages(), 0)

    def test_unload_takes_the_device_along(self):
        self.exchange(4)
        self.unload()

    def test_link_deleted_under_local_traffic(self):
        jobs = self.start_traffic()
        HERE.run(f"rdma link delete {HERE.device}", PROMPT)
        self.assert_unpinned(jobs)
        self.unload()

    def test_link_type_loads_the_module(self):
        self.wait_for_workers()
        HERE.run(f"rdma link delete {HERE.device} && modprobe -r {TOP_MODULE}", PROMPT)
        self.assertFalse(Path("/sys/module/softhca").exists())
        HERE.run("modprobe -a ib_uverbs rdma_ucm")
        HERE.add_device()
        with self.carried_by_link(40):
            self.exchange(4)

    @unittest.skipUnless(hosts.NATIVE, "the stock provider can't prefetch")
    def test_link_deleted_under_a_long_prefetch_whatever_the_load_order(self):
        self.unload()
        self.addCleanup(HERE.run, "modprobe rdma_ucm")
        HERE.run("rmmod rdma_ucm ib_uverbs")
        HERE.add_device()
        # It would come after softhca, were it allowed to go.
        HERE.run("rmmod ib_uverbs; modprobe ib_uverbs")
        with HERE.start(f"{case.PROGRAMS}/prefetcher {HERE.device}") as prefetcher:
            prefetcher.expect("prefetching\n")
            HERE.run(f"rdma link delete {HERE.device}", PROMPT)
            self.assertIn("Input/output error", prefetcher.finish(PROMPT))
