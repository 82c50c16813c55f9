# SPDX-License-Identifier: GPL-2.0
"""Commands on this guest. Every wait has a limit, so that a hung row costs only itself."""

import contextlib
import os
import re
import select
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO

PATIENCE = 30


class Failure(Exception):
    """A row went wrong."""


class Unavailable(Exception):
    """This guest can't measure a row, through no fault of softhca's."""


class Machine:
    """A job is known by its pid."""

    def __init__(self) -> None:
        self.jobs: dict[int, tuple[subprocess.Popen[bytes], IO[bytes]]] = {}

    def start(self, script: str) -> int:
        output = tempfile.TemporaryFile("a+b")
        process = subprocess.Popen(script, shell=True, stdin=subprocess.DEVNULL, stdout=output,
                                   stderr=output, process_group=0)
        self.jobs[process.pid] = process, output
        return process.pid

    def output(self, job: int) -> str:
        fd = self.jobs[job][1].fileno()
        return os.pread(fd, os.fstat(fd).st_size, 0).decode(errors="replace")

    def has_ended(self, job: int, timeout: float) -> bool:
        """Popen.wait() would wake up again and again, in the middle of a measurement."""
        process = self.jobs[job][0]
        if process.poll() is None:
            pidfd = os.pidfd_open(job)
            select.select([pidfd], [], [], timeout)
            os.close(pidfd)
        return process.poll() is not None

    def failure(self, job: int, how: str) -> Failure:
        return Failure(f"{self.jobs[job][0].args!r} {how}\n{self.output(job)[-600:]}".rstrip())

    def finish(self, job: int, timeout: float = PATIENCE) -> str:
        if not self.has_ended(job, timeout):
            raise self.failure(job, f"hung for {timeout:.0f} s")
        if status := self.jobs[job][0].returncode:
            raise self.failure(job, f"failed with status {status}")
        return self.output(job)

    def stop(self, job: int) -> None:
        if not self.has_ended(job, 0):
            os.killpg(job, signal.SIGKILL)
            self.has_ended(job, PATIENCE)
        self.jobs.pop(job)[1].close()

    def await_listener(self, job: int, port: int) -> None:
        deadline = time.monotonic() + PATIENCE
        while not self.has_ended(job, 0.05) and time.monotonic() < deadline:
            with contextlib.suppress(OSError):
                if any(re.search(f":{port:04X} [0:]+ 0A", Path(f"/proc/{job}/net/{t}").read_text())
                       for t in ("tcp", "tcp6")):
                    return
        raise self.failure(job, "never listened")

    def gid_index(self, device: str, address: str) -> int:
        """ib_core fills in the GIDs from a work queue, in no fixed order."""
        wanted = ":ffff:{:02x}{:02x}:{:02x}{:02x}".format(*map(int, address.split(".")))
        port = Path(f"/sys/class/infiniband/{device}/ports/1")
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            for index in range(8):
                with contextlib.suppress(OSError):
                    if wanted in (port / f"gids/{index}").read_text() and \
                            "ACTIVE" in (port / "state").read_text():
                        return index
            time.sleep(0.05)
        raise Failure(f"{device} never came up with a GID for {address}")

    @contextlib.contextmanager
    def running(self, script: str) -> Iterator[int]:
        job = self.start(script)
        try:
            yield job
        finally:
            self.stop(job)

    def run(self, script: str, timeout: float = PATIENCE) -> str:
        with self.running(f"set -e; {script}") as job:
            return self.finish(job, timeout)


HERE = Machine()
