# SPDX-License-Identifier: GPL-2.0
"""The workers, their cgroups, and what is done to both."""

import itertools
import os
import signal
import subprocess
import threading
import time
from pathlib import Path

import board
from system import PATIENCE, Failure, eventually, stacks, table

CGROUP = Path("/sys/fs/cgroup/stress")
CONTROLLERS = "+cpu +memory +pids +rdma"


def make_cgroup(path, inner=False):
    path.mkdir()
    if inner:
        (path / "cgroup.subtree_control").write_text(CONTROLLERS)
    return path


class Worker:
    """A process, in one of the leaves of a cgroup of its own."""

    serials = itertools.count()

    def __init__(self, argv):
        self.cgroup = make_cgroup(CGROUP / f"worker{next(self.serials)}", inner=True)
        self.process = subprocess.Popen(argv)
        self.leaves = []
        self.move()

    def move(self):
        self.leaves.append(make_cgroup(self.cgroup / f"leaf{next(self.serials)}"))
        (self.leaves[-1] / "cgroup.procs").write_text(str(self.process.pid))
        for leaf in self.leaves[:-1]:
            if not table(leaf / "cgroup.events")["populated"]:
                leaf.rmdir()
                self.leaves.remove(leaf)

    def set(self, name, value):
        (self.cgroup / name).write_text(str(value))

    def await_state(self, name, value):
        eventually(lambda: table(self.cgroup / "cgroup.events")[name] == value,
                   f"{self.cgroup} to have {name} {value}")

    def bury(self):
        """Its children go after it, so that it can't take their deaths for a failure."""
        eventually(lambda: self.process.poll() is not None, f"process {self.process.pid} to end")
        self.set("cgroup.kill", 1)
        self.await_state("populated", 0)
        for path in (*self.leaves, self.cgroup):
            path.rmdir()
        return self.process.returncode


class Crew:
    """Each public method that takes a source of chance is a disturbance."""

    def __init__(self, shared, program, seed, trial):
        self.board, self.program, self.trial = shared, program, trial
        self.seeds = itertools.count(seed << 20)
        self.workers = []
        # Held while a worker is disturbed or replaced.
        self.lock = threading.Lock()
        self.steps = {}
        (CGROUP.parent / "cgroup.subtree_control").write_text(CONTROLLERS)
        make_cgroup(CGROUP, inner=True)

    def hire(self, number):
        return Worker([self.program, board.PATH, str(number), str(next(self.seeds)),
                       *filter(None, [self.trial])])

    def start(self):
        self.board.finish = 0
        self.steps.clear()
        self.workers = [self.hire(number) for number in range(board.WORKERS)]

    def bury(self, number, *statuses):
        """A worker that exits with 1 has counted its failure on the board."""
        status = self.workers[number].bury()
        if status not in (1, *statuses):
            raise Failure(f"worker {number} ended with the status {status}")

    def replace(self, number, *statuses):
        self.bury(number, *statuses)
        self.workers[number] = self.hire(number)

    def replace_failed(self):
        if self.lock.acquire(blocking=False):
            try:
                for number, worker in enumerate(self.workers):
                    if worker.process.poll() is not None:
                        self.replace(number)
            finally:
                self.lock.release()

    def longest_silence(self):
        """In seconds, of any lane. One that lasts too long is a hang."""
        now, longest = time.monotonic(), 0
        for number, worker in enumerate(self.workers):
            for thread, lane in enumerate(self.board.lanes[number]):
                steps, since = self.steps.get((number, thread), (None, now))
                if steps != lane.steps or worker.process.returncode is not None:
                    self.steps[number, thread] = lane.steps, (since := now)
                if now - since > PATIENCE:
                    raise Failure(f"a hang: worker {number} waits for {lane.waits_for.decode()}\n"
                                  f"      in {lane.story.decode()}\n{self.stacks(worker)}")
                longest = max(longest, now - since)
        return longest

    @staticmethod
    def stacks(worker):
        return "".join(stacks(pid) for leaf in worker.leaves
                       for pid in (leaf / "cgroup.procs").read_text().split())

    def finish(self):
        self.board.finish = 1
        while any(worker.process.poll() is None for worker in self.workers):
            self.longest_silence()
            time.sleep(0.1)
        for number in range(board.WORKERS):
            self.bury(number, 0)

    def dismiss(self):
        """Or they would go on without a conductor, and report what that leads to."""
        (CGROUP / "cgroup.kill").write_text("1")

    def killed(self, chance, number):
        self.workers[number].process.kill()
        self.replace(number, -signal.SIGKILL)

    def stopped(self, chance, number):
        for _ in range(chance.randint(1, 10)):
            for each in (signal.SIGSTOP, signal.SIGCONT):
                self.workers[number].process.send_signal(each)
                time.sleep(chance.random() ** 4)

    def killed_while_stopped(self, chance, number):
        self.workers[number].process.send_signal(signal.SIGSTOP)
        time.sleep(chance.random())
        self.killed(chance, number)

    def freeze(self, chance, worker):
        worker.set("cgroup.freeze", 1)
        worker.await_state("frozen", 1)
        time.sleep(chance.random())

    def frozen(self, chance, number):
        self.freeze(chance, self.workers[number])
        self.workers[number].set("cgroup.freeze", 0)

    def cgroup_killed(self, chance, number):
        self.freeze(chance, self.workers[number])
        self.workers[number].set("cgroup.kill", 1)
        self.replace(number, -signal.SIGKILL)

    def cgroup_changed(self, chance, number):
        for _ in range(chance.randint(1, 4)):
            self.workers[number].move()
            time.sleep(chance.random() / 4)

    def throttled(self, chance, number):
        self.workers[number].set("cpu.max", f"{chance.randint(2000, 20000)} 100000")
        time.sleep(2 * chance.random())
        self.workers[number].set("cpu.max", "max")

    def memory_reclaimed(self, chance, number):
        reclaim(self.workers[number].cgroup)
        Path("/proc/sys/vm/compact_memory").write_text("1")

    def disturbances(self):
        def on_some_worker(method):
            def disturb(chance):
                with self.lock:
                    method(chance, chance.randrange(board.WORKERS))

            disturb.__name__ = method.__name__
            return disturb

        return list(map(on_some_worker, (
            self.killed, self.stopped, self.killed_while_stopped, self.frozen, self.cgroup_killed,
            self.cgroup_changed, self.throttled, self.memory_reclaimed)))


def reclaim(cgroup):
    """All that can be had. The kernel then says that it was less than was asked for."""
    file = os.open(cgroup / "memory.reclaim", os.O_WRONLY)
    try:
        os.write(file, b"1G")
    except BlockingIOError:
        pass
    finally:
        os.close(file)
