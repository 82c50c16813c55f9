# SPDX-License-Identifier: GPL-2.0
"""
Whose CPU time a transfer takes. Nothing here depends on how fast it goes.
This switches links, and measures the kernel's threads, so it runs alone.
"""

import contextlib
import ctypes
import errno
import os
import signal
import time

from harness.suites import SLOWDOWN

from .accounts import KIB, MIB, KernelThreads, read, wait_for, wait_until_equal
from .rig import DEPTH, Rig
from .tenant import READ, WRITE

PTRACE_ATTACH, PTRACE_DETACH, WAIT_ALL = 16, 17, 0x4000_0000


@contextlib.contextmanager
def traced(tenant):
    """Each of its threads, as a debugger does it."""
    ptrace = ctypes.CDLL(None).ptrace
    threads = [tenant.pid, *tenant.workers()]
    with contextlib.ExitStack() as attached:
        for tid in threads:
            assert ptrace(PTRACE_ATTACH, tid, None, None) == 0
            attached.callback(ptrace, PTRACE_DETACH, tid, None, None)
            assert os.WIFSTOPPED(os.waitpid(tid, WAIT_ALL)[1])
        yield


@contextlib.contextmanager
def frozen(cgroup):
    cgroup.freeze()
    yield
    cgroup.freeze(False)


class TwoCgroups(Rig):
    controllers = (*Rig.controllers, "cpu", "cpuset", "pids")

    def setUp(self):
        super().setUp()
        self.near, self.far = self.cgroups("near", "far")

    def cost_of_bulk(self, requester, *cgroups, opcode=WRITE):
        """The CPU time of each cgroup, which together have paid more than nobody has."""
        before = [cgroup.cpu_seconds() for cgroup in cgroups]
        nobody = KernelThreads()
        requester.run(opcode, 0, MIB, 16 if self.wire else DEPTH)
        unpaid = nobody.seconds()
        paid = [cgroup.cpu_seconds() - then for cgroup, then in zip(cgroups, before)]
        self.assertGreater(sum(paid), unpaid)
        return paid


class OnEitherLink:
    @property
    def bulk(self):
        """Bytes count when a message ends. A throttled tenant ends some, but not a thousand."""
        return 128 * KIB if self.wire else 4 * MIB

    def test_traffic_is_counted(self):
        self.expect_service(*self.pair(self.near, self.far), length=100_000)
        keys = ("sent_bytes", "received_bytes", "requests", "errors")
        self.assertEqual([[cgroup.total(key) for key in keys] for cgroup in (self.near, self.far)],
                         [[200_000, 100_000, 3, 0], [100_000, 200_000, 0, 0]])

    def test_stopped_process_answers(self):
        requester, responder = self.pair(self.near, self.far)
        self.expect_service(requester, responder, responder.stopped())

    def test_frozen_process_answers(self):
        self.expect_service(*self.pair(self.near, self.far), frozen(self.far))

    def test_traced_process_answers(self):
        requester, responder = self.pair(self.near, self.far)
        self.expect_service(requester, responder, traced(responder))

    def test_freezing_in_the_middle_of_transfers(self):
        requester, _ = self.pair(self.near, self.far, length=2 * MIB, qps=4)
        requester.start("exchange", 256 * KIB)
        for cgroup in (self.near, self.far, self.top):
            self.expect_progress(self.near)
            with frozen(cgroup):
                pass
        self.expect_progress(self.near)
        self.assertGreater(requester.interrupt(), 0)

    def test_kill_and_rmdir_in_the_middle_of_transfers(self):
        pair = self.pair(self.near, self.near, qps=2)
        pair[0].start("flood", MIB)
        self.expect_progress(self.near, by=2)
        self.near.write("cgroup.kill", 1)
        self.assertEqual([tenant.wait() for tenant in pair], [-signal.SIGKILL] * 2)
        self.near.remove()

    def test_cpu_max(self):
        """At a tenth of a CPU. A worker that ignored it would take a whole one."""
        requester, _ = self.pair(self.near, self.far, length=self.bulk, qps=4)
        self.near.write("cpu.max", "5000 50000")
        nobody = KernelThreads()
        start, before = time.monotonic(), self.near.cpu_seconds()
        requester.do("post", WRITE, 0, self.bulk, DEPTH)
        wait_for(lambda: self.near.stat("cpu.stat", "nr_throttled"), lambda count: count >= 12)
        used = self.near.cpu_seconds() - before + nobody.seconds()
        self.assertLess(used, (time.monotonic() - start) / 2)
        self.expect_progress(self.near, "sent_bytes", by=1)
        self.assertEqual(self.near.total("errors"), 0)
        self.near.write("cpu.max", "max")

    def test_stopping_gains_no_cpu(self):
        """The stand-ins have a fiftieth of a CPU, and without a bound would take one or two."""
        requester, responder = self.pair(self.near, self.near, length=self.bulk, qps=4)
        requester.do("post", WRITE, 0, self.bulk, DEPTH)
        requester.stop()
        responder.stop()
        start, nobody = time.monotonic(), KernelThreads()
        self.expect_progress(self.near, "sent_bytes", by=1)
        # The span of the measurement.
        time.sleep(0.5)
        # A slice counts for a millisecond at most, and on the debug kernel takes longer.
        share = 1 / 4 if SLOWDOWN == 1 else 1 / 2
        self.assertLess(nobody.seconds(), (time.monotonic() - start) * share)
        self.assertLess(self.near.total("requests"), 4 * DEPTH)
        self.assertEqual(self.near.total("errors"), 0)

    def test_without_a_thread_at_pids_max(self):
        for cgroup in (self.near, self.far):
            cgroup.write("pids.max", 1)
        pair = self.pair(self.near, self.far)
        self.expect_service(*pair)
        self.assertEqual([tenant.workers() for tenant in pair], [[], []])


class Wire(OnEitherLink, TwoCgroups):
    wire = True

    def test_each_side_pays(self):
        requester, _ = self.pair(self.near, self.far)
        for opcode in (WRITE, READ):
            paid = self.cost_of_bulk(requester, self.near, self.far, opcode=opcode)
            self.assertGreater(min(paid), sum(paid) / 10)


class Local(OnEitherLink, TwoCgroups):
    wire = False

    def test_requester_pays(self):
        requester, _ = self.pair(self.near, self.far)
        for opcode in (WRITE, READ):
            near, far = self.cost_of_bulk(requester, self.near, self.far, opcode=opcode)
            self.assertLess(far, near / 20)


class Worker(TwoCgroups):
    wire = False

    def looped(self, tenant):
        return self.connect(self.equip(tenant), tenant)[0]

    def test_follows_its_process(self):
        tenant = self.looped(self.tenant(self.near))
        self.cost_of_bulk(tenant, self.near)
        tenant.move(self.far)
        near, far = self.cost_of_bulk(tenant, self.near, self.far)
        self.assertLess(near, far / 20)
        self.assertEqual(self.near.read("cgroup.threads"), "")

    def test_follows_the_cpuset(self):
        tenant = self.looped(self.tenant(self.near))
        (worker,) = tenant.workers()
        for cpu in (0, 1):
            self.near.write("cpuset.cpus", cpu)
            self.cost_of_bulk(tenant, self.near)
            self.assertEqual(os.sched_getaffinity(worker), {cpu})
            last_ran_on = read(f"/proc/{worker}/stat").rpartition(")")[2].split()[36]
            self.assertEqual(int(last_ran_on), cpu)

    def test_cpu_weight(self):
        """Forty to one, on one CPU."""
        tenants = []
        for cgroup, weight in ((self.near, 2000), (self.far, 50)):
            cgroup.write("cpuset.cpus", 0)
            cgroup.write("cpu.weight", weight)
            tenants.append(self.looped(self.tenant(cgroup)))
        for tenant in reversed(tenants):
            tenant.start("flood", MIB)
        self.expect_progress(self.near)
        before = self.far.total("requests")
        self.expect_progress(self.near, by=400)
        self.assertLess(self.far.total("requests") - before, 400 // 3)

    def test_comes_with_the_first_qp_and_goes_with_the_last(self):
        tenant = self.tenant(self.near, "context", "pd", "cq", "mr")
        self.assertEqual(tenant.workers(), [])
        tenant.make("qp", count=2)
        (worker,) = tenant.workers()
        self.assertEqual(read(f"/proc/{worker}/comm"), f"softhca-{tenant.pid}\n")
        tenant.free("qp")
        self.assertEqual(tenant.workers(), [worker])
        tenant.free("qp")
        wait_until_equal(tenant.workers, [])
        self.cost_of_bulk(self.looped(tenant), self.near)

    def test_child_adopts_a_dead_parents_qp(self):
        responders = self.top.child("responders")
        parent, responder = self.pair(self.near, responders)
        child = self.tenant(self.far, parent=parent)
        parent.kill()
        # The parent's MR has the parent's pages.
        child.make("mr", MIB)
        self.expect_service(child, responder)
        self.assertEqual(len(child.workers()), 1)
        near, _ = self.cost_of_bulk(child, self.near, self.far)
        self.assertEqual((near, self.near.total("qps")), (0, 1))

    def test_exec_in_the_middle_of_a_transfer(self):
        tenant = self.looped(self.tenant(self.near))
        tenant.do("post", WRITE, 0, MIB, DEPTH)
        tenant.do("exec")
        self.assertEqual(tenant.workers(), [])
        wait_until_equal(self.near.holdings, {})
        self.cost_of_bulk(self.looped(tenant), self.near)

    def test_ends_with_the_last_thread_of_the_program(self):
        tenant = self.looped(self.tenant(self.near))
        tenant.do("post", WRITE, 0, MIB, DEPTH)
        tenant.move(self.far)
        tenant.make("qp")
        self.assertEqual(len(tenant.workers()), 2)
        tenant.start("exit_thread", 7)
        wait_until_equal(lambda: self.far.stat("cgroup.events", "populated"), 0, "populated")
        self.assertEqual(tenant.wait(), 7)

    def test_doing_without_allows_a_user_namespace(self):
        plain, single = self.equip(self.tenant(self.far)), self.tenant(self.near)
        single.do("refuse_worker")
        self.connect(self.equip(single), plain)
        with self.fails(errno.EINVAL):
            plain.do("unshare")
        single.do("unshare")
        self.expect_service(single, plain)
        self.cost_of_bulk(single, self.near)
        self.assertEqual(single.workers(), [])
