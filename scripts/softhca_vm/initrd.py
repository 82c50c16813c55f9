# SPDX-License-Identifier: GPL-2.0
"""An initramfs, put together in memory for each boot."""

import os
import stat
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from .tree import Tree


class Entry(NamedTuple):
    mode: int
    data: bytes


Files = dict[str, Entry]


def regular(data: bytes) -> Entry:
    return Entry(stat.S_IFREG | 0o644, data)


def program(data: bytes) -> Entry:
    return Entry(stat.S_IFREG | 0o755, data)


def link(target: str) -> Entry:
    return Entry(stat.S_IFLNK | 0o777, os.fsencode(target))


def read_directory(top: Path) -> Files:
    files = {}
    for path in top.rglob("*"):
        name = f"/{path.relative_to(top)}"
        if path.is_symlink():
            files[name] = link(os.readlink(path))
        elif path.is_file():
            files[name] = (program if os.access(path, os.X_OK) else regular)(path.read_bytes())
    return files


def busybox(tree: Tree) -> Files:
    return {"/bin/busybox": program(tree.path("/usr/bin/busybox").read_bytes())}


def stock_modules(top: Path, wanted: list[str]) -> Files:
    """Those modules and what they need, named so as to sort in the order of loading."""
    needs = {}
    for line in (top / "modules.dep").read_text().splitlines():
        module, _, others = line.partition(":")
        needs[PurePosixPath(module).stem.replace("-", "_")] = [*reversed(others.split()), module]
    # One that isn't listed is built in.
    order = dict.fromkeys(path for name in wanted for path in needs.get(name, []))
    return {f"/modules/{number:02}-{PurePosixPath(path).name}": regular((top / path).read_bytes())
            for number, path in enumerate(order)}


def pack(files: Files) -> bytes:
    """The "newc" cpio format, as in the kernel's early-userspace/buffer-format.rst."""
    parents = {str(parent) for name in files for parent in PurePosixPath(name).parents} - {"/"}
    entries = sorted({**dict.fromkeys(parents, Entry(stat.S_IFDIR | 0o755, b"")), **files}.items())
    archive = bytearray()
    for inode, (path, (mode, data)) in enumerate([*entries, ("TRAILER!!!", Entry(0, b""))], 1):
        name = os.fsencode(path.lstrip("/")) + b"\0"
        fields = (inode, mode, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(name), 0)
        for part in (b"070701" + b"%08x" * len(fields) % fields + name, data):
            archive += part
            archive += bytes(-len(archive) % 4)
    return bytes(archive)
