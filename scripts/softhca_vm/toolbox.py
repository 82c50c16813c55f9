# SPDX-License-Identifier: GPL-2.0
"""The Debian 13 tree as a place to run programs on the host: compilers, linters and QEMU."""

import ctypes
import os
import tempfile
from pathlib import Path

from . import cache
from .layer import Layer
from .process import SYSTEM_PATH, Argv, tethered
from .report import Failure, say
from .tree import CHECKPATCH_DIR, KERNELS, RDMA_CORE_SRC, Tree

# Second names for the checkout and its build products: make can't take a path with a space.
SOURCE = Path("/run/softhca/src")
BUILD = Path("/run/softhca/build")

CLONE_NEWNS = 0x20000
CLONE_NEWUSER = 0x10000000
MS_BIND = 0x1000
MS_REC = 0x4000
MS_PRIVATE = 0x40000

libc = ctypes.CDLL(None, use_errno=True)


def check(result: int, what: str) -> None:
    if result:
        raise Failure(f"can't {what}: {os.strerror(ctypes.get_errno())}. The runner needs a "
                      "mount namespace of its own: run it as root, or allow user namespaces")


def mount(source: str | Path, target: str | Path, kind: str = "", flags: int = 0,
          options: str = "") -> None:
    check(libc.mount(os.fsencode(source), os.fsencode(target), kind.encode(),
                     ctypes.c_ulong(flags), options.encode()), f"mount {source} on {target}")


def leave_host_namespace() -> None:
    """From here on, our mounts are ours alone, and go when we do."""
    uid, gid = os.geteuid(), os.getegid()
    check(libc.unshare(CLONE_NEWNS | (CLONE_NEWUSER if uid else 0)), "make a namespace")
    if uid:
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"0 {uid} 1")
        Path("/proc/self/gid_map").write_text(f"0 {gid} 1")
    mount("none", "/", flags=MS_REC | MS_PRIVATE)


def can_share(tree: Tree, path: Path) -> bool:
    """False for a directory that Debian 13 needs its own version of."""
    if path.parts[1:2] in (("proc",), ("sys",), ("dev",)):
        return path.is_relative_to("/dev/shm")
    if path == Path("/run"):
        return False
    own = tree.path(path)
    return path == Path("/root") or not own.is_dir() or not any(own.iterdir())


def shared_directories(tree: Tree, cwd: Path) -> list[Path]:
    """The fewest of the host's directories that hold both the checkout and cwd."""
    if not can_share(tree, cwd):
        say(f"{cwd} is a system directory: the command sees Debian 13's, not this machine's")
        return [cache.CHECKOUT]
    if cwd.is_relative_to(cache.CHECKOUT):
        return [cache.CHECKOUT]
    return [cwd] if cache.CHECKOUT.is_relative_to(cwd) else [cache.CHECKOUT, cwd]


class Toolbox:
    """The tree, under an overlay that keeps it unchanged, with some of the host mounted in it."""

    def __init__(self, tree: Tree, build: Path, cwd: Path, layer: Layer | None,
                 also_shared: list[Path]) -> None:
        self.tree = tree
        self.layer = layer
        self.build = build
        self.cwd = cwd
        wanted = {*shared_directories(tree, cwd), *also_shared}
        self.shared = sorted(path for path in wanted if wanted.isdisjoint(path.parents))

        stage = tree.home / "mnt"
        stage.mkdir(exist_ok=True)
        self.root = stage / "root"
        binds = {Path(name): Path(name) for name in ("/dev", "/proc", "/sys", "/tmp")}
        # QEMU keeps a guest's disk writes in /var/tmp, which must not be the overlay's memory.
        binds[Path("/var/tmp")] = Path(tempfile.gettempdir())
        binds |= {path: path for path in self.shared}
        binds |= {SOURCE: cache.CHECKOUT, BUILD: build}

        leave_host_namespace()
        self.mount_overlay(stage, [*binds])
        for inside, outside in binds.items():
            # One below /var/tmp has no mount point yet.
            self.path(inside).mkdir(parents=True, exist_ok=True)
            mount(outside, self.path(inside), flags=MS_BIND | MS_REC)
        self.disks = [Path(f"/run/softhca/disk{n}.ext4") for n in range(2 if layer else 1)]
        for inside, outside in zip(self.disks, [tree.disk, *([layer.disk] if layer else [])]):
            self.path(inside).touch()
            mount(outside, self.path(inside), flags=MS_BIND)

    def path(self, inside: str | Path) -> Path:
        return self.root / str(inside).lstrip("/")

    def mount_overlay(self, stage: Path, mount_points: list[Path]) -> None:
        mount("tmpfs", stage, "tmpfs")
        for name in ("lower", "layer", "work", "root"):
            (stage / name).mkdir()
        # Made beforehand: in a user namespace, overlayfs can't copy up root's directories.
        for path in mount_points:
            (stage / "upper" / path.relative_to("/")).mkdir(parents=True, exist_ok=True)
        mount(self.tree.root, stage / "lower", flags=MS_BIND)
        if self.layer:
            mount(self.layer.files, stage / "layer", flags=MS_BIND)
        # Relative names, since the option string has no room for a comma or a colon.
        os.chdir(stage)
        mount("overlay", "root", "overlay",
              options="lowerdir=layer:lower,upperdir=upper,workdir=work")
        os.chdir("/")

    def common_environment(self) -> dict[str, str]:
        """What a command finds both here and in a guest."""
        return {
            "PATH": SYSTEM_PATH,
            "HOME": "/root",
            "LANG": "C.UTF-8",
            "TERM": os.environ.get("TERM", "dumb"),
            "PYTHONDONTWRITEBYTECODE": "1",
            "SOFTHCA_SRC": str(SOURCE),
            "SOFTHCA_BUILD": str(BUILD),
            "RDMA_CORE_SRC": RDMA_CORE_SRC,
        }

    def environment(self) -> dict[str, str]:
        headers = {series: self.tree.kernel(series).headers for series in KERNELS}
        return {
            **self.common_environment(),
            **{f"KDIR_{series.replace('.', '_')}": path for series, path in headers.items()},
            "KDIRS": " ".join(headers.values()),
            "CHECKPATCH": f"{CHECKPATCH_DIR}/checkpatch.pl",
        }

    def command(self, argv: Argv, cwd: Path = Path("/"), *flags: str) -> list[str]:
        return ["/usr/bin/unshare", f"--root={self.root}", f"--wd={cwd}", *flags, "--",
                *map(str, argv)]

    def job(self, argv: Argv) -> list[str]:
        """A command line for a program that dies with the runner, and its children with it."""
        return tethered(self.command(argv, Path("/"), "--pid", "--kill-child"))
