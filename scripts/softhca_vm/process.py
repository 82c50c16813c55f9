# SPDX-License-Identifier: GPL-2.0
"""Starting programs so that none outlives the runner."""

import os
import select
import shlex
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from .report import Failure

Argv = Sequence[str | Path]

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def tethered(argv: Argv) -> list[str]:
    """A command line whose process the kernel kills when its parent dies, of whatever cause."""
    return ["/usr/bin/setpriv", "--pdeathsig", "KILL", *map(str, argv)]


def run(argv: Argv, cwd: Path | None = None, env: Mapping[str, str] | None = None) -> str:
    """Run a program to its end and return its output, which is shown only if it fails."""
    words = list(map(str, argv))
    try:
        result = subprocess.run(words, cwd=cwd, env=env, stdin=subprocess.DEVNULL,
                                stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                                text=True, errors="replace")
    except OSError as error:
        raise Failure(f"can't run {words[0]}: {error.strerror}") from error
    if result.returncode:
        sys.stderr.write(result.stdout)
        raise Failure(f"failed with status {result.returncode}: {shlex.join(words)}")
    return result.stdout


def run_contained(argv: Argv, cwd: Path | None = None) -> str:
    """As run(), for root. The program, its children and their mounts all go when we do."""
    return run(tethered(["/usr/bin/unshare", "--pid", "--mount-proc", "--kill-child", *argv]), cwd)


def run_as_root(module: str, *args: str | Path) -> bool:
    """Run one of this package's programs, through sudo if necessary. True if it succeeds."""
    argv = [sys.executable, "-B", "-m", f"{__package__}.{module}", *args]
    if os.geteuid():
        if not shutil.which("sudo"):
            raise Failure("there is no sudo here: install it, or run this as root")
        argv = ["sudo", "--preserve-env=http_proxy,https_proxy,no_proxy,SOFTHCA_MIRROR", *argv]
    return not subprocess.run(tethered(argv), cwd=Path(__file__).parents[1],
                              stdin=subprocess.DEVNULL, stdout=sys.stderr).returncode


def write_all(fd: int, data: bytes) -> None:
    while data:
        try:
            data = data[os.write(fd, data):]
        except BlockingIOError:
            select.select([], [fd], [])
