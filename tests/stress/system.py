# SPDX-License-Identifier: GPL-2.0
"""Running commands and waiting, with the one time limit that the stress test has."""

import contextlib
import os
import subprocess
import time
from pathlib import Path

# Whatever takes this many seconds has hung, even under emulation.
PATIENCE = 180 * int(os.environ.get("SOFTHCA_SLOWDOWN", 1))


class Failure(Exception):
    pass


def run(*argv, script=None, check=True):
    process = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                               stderr=subprocess.STDOUT, text=True)
    try:
        output = process.communicate(script, PATIENCE)[0]
    except subprocess.TimeoutExpired:
        raise Failure(f"{' '.join(argv)} hangs\n{stacks(process.pid)}") from None
    if check and process.returncode:
        raise Failure(f"{' '.join(argv)}: status {process.returncode}\n{script or ''}\n{output}")
    return output


def eventually(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise Failure(f"waited in vain for {what}\n{blocked_stacks()}")
        time.sleep(0.05)


def stacks(pid):
    """Where each thread of the process is in the kernel."""
    try:
        return "".join(f"{task}: {(task / 'stat').read_text()[:40]}\n{(task / 'stack').read_text()}"
                       for task in Path(f"/proc/{pid}/task").iterdir())
    except OSError:
        return ""


def blocked_stacks():
    """Of each process, the kernel's too, that has a thread in an uninterruptible sleep."""
    blocked = set()
    for stat in Path("/proc").glob("[0-9]*/task/*/stat"):
        with contextlib.suppress(OSError):
            if stat.read_text().rpartition(")")[2].split()[0] == "D":
                blocked.add(stat.parts[2])
    return "".join(map(stacks, blocked))


def table(path):
    """A file of names and numbers."""
    return {name.rstrip(":"): int(value)
            for name, value, *_ in map(str.split, Path(path).read_text().splitlines())}
