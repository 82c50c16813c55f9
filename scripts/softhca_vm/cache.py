# SPDX-License-Identifier: GPL-2.0
"""Where things are kept, and how an entry is made once, whole or not at all."""

import contextlib
import fcntl
import hashlib
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from .report import step

CHECKOUT = Path(__file__).resolve().parents[2]


def directory() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "softhca"
    return Path(os.environ.get("SOFTHCA_CACHE") or default).resolve()


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:12]


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold the lock that guards path. The kernel drops it if we die, so it is never stale."""
    path.parent.mkdir(parents=True, exist_ok=True)
    fd = os.open(f"{path}.lock", os.O_RDONLY | os.O_CREAT, 0o644)
    try:
        with step(f"waiting for another run to finish with {path}", quiet_for=2):
            fcntl.flock(fd, fcntl.LOCK_EX)
        yield
    finally:
        os.close(fd)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def make_once(path: Path, make: Callable[[Path], object]) -> None:
    """Have make() create path, unless it exists. It gets its name only when it is complete."""
    if path.exists():
        return
    with locked(path):
        if path.exists():
            return
        partial = path.with_name(path.name + ".partial")
        remove(partial)
        make(partial)
        partial.rename(path)
