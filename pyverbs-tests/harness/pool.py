# SPDX-License-Identifier: GPL-2.0
"""Running files side by side, each in a forked process."""

import contextlib
import os
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO, NoReturn

from . import worker
from .suites import Suite


@dataclass(frozen=True)
class Job:
    suite: Suite
    file: str
    wanted: Callable[[str], bool]
    left_out: dict[str, str]
    verbose: bool


@dataclass(frozen=True)
class Finished:
    job: Job
    outcomes: list[worker.Outcome]
    # How the process died, or "" if it ran to its end.
    death: str
    output: str
    seconds: float


def describe_death(status: int) -> str:
    code = os.waitstatus_to_exitcode(status)
    if code == -signal.SIGALRM:
        return "timed out"
    if code < 0:
        return f"died of {signal.Signals(-code).name}"
    return f"exited with status {code}" if code else ""


class Child:
    def __init__(self, job: Job, files: contextlib.ExitStack) -> None:
        self.job = job
        self.report: IO[str] = files.enter_context(tempfile.TemporaryFile("w+"))
        self.output: IO[bytes] = files.enter_context(tempfile.TemporaryFile())
        self.start = time.monotonic()
        sys.stdout.flush()
        self.pid = os.fork()
        if not self.pid:
            self.work()

    def work(self) -> NoReturn:
        status = 1
        try:
            job = self.job
            os.setpgid(0, 0)
            progress = os.fdopen(os.dup(sys.stdout.fileno()), "w") if job.verbose else None
            for stream in (sys.stdout, sys.stderr):
                os.dup2(self.output.fileno(), stream.fileno())
            worker.run_file(job.suite, job.file, job.wanted, job.left_out, self.report, progress)
            status = 0
        except Exception:
            traceback.print_exc()
        finally:
            sys.stdout.flush()
            os._exit(status)

    def kill_group(self) -> None:
        """A test that crashed can leave processes that would disturb the next file."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)

    def finish(self, status: int) -> Finished:
        self.kill_group()
        self.output.seek(0)
        return Finished(self.job, worker.read_report(self.report), describe_death(status),
                        self.output.read().decode(errors="replace"),
                        time.monotonic() - self.start)


def run_together(jobs: list[Job], width: int) -> Iterator[Finished]:
    waiting = jobs[::-1]
    running: dict[int, Child] = {}
    with contextlib.ExitStack() as files:
        try:
            while waiting or running:
                while waiting and len(running) < width:
                    child = Child(waiting.pop(), files)
                    running[child.pid] = child
                pid, status = os.wait()
                yield running.pop(pid).finish(status)
        finally:
            for child in running.values():
                child.kill_group()


def run(jobs: list[Job], width: int) -> Iterator[Finished]:
    jobs = sorted(jobs, key=lambda job: job.file not in job.suite.slow)
    yield from run_together([job for job in jobs if not job.suite.runs_alone(job.file)], width)
    yield from run_together([job for job in jobs if job.suite.runs_alone(job.file)], 1)
