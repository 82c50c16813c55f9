# SPDX-License-Identifier: GPL-2.0
"""Making the tree and its disk image. This is the only part that needs root, so it is a program."""

import gzip
import os
import shutil
import signal
import sys
from collections.abc import Callable
from pathlib import Path

from . import cache
from .archive import KEYRING, Archive, update_host_lists
from .process import SYSTEM_PATH, run, run_contained
from .report import Failure, say, step
from .tree import (CHECKPATCH_DIR, GUEST_PACKAGES, KERNELS, RDMA_CORE_SRC, SUITE,
                   TOOLBOX_PACKAGES, Tree)

HOST_PROGRAMS = {"mmdebstrap": "mmdebstrap", "mke2fs": "e2fsprogs", "xz": "xz-utils"}
DISK_SIZE = "12G"


def pipeline(script: str, cwd: Path, *args: str | Path) -> None:
    run_contained(["bash", "-o", "pipefail", "-c", script, "bash", *args], cwd)


def install_host_packages() -> None:
    missing = [package for program, package in HOST_PROGRAMS.items() if not shutil.which(program)]
    if missing or not os.path.exists(KEYRING):
        # An old keyring lacks Debian 13's keys.
        missing.append("debian-archive-keyring")
        with step(f"installing {', '.join(missing)} on this machine"):
            update_host_lists()
            run(["apt-get", "install", "--yes", "--no-install-recommends",
                 "-oDPkg::Lock::Timeout=600", *missing])


def install_packages(root: Path, archive: Archive, releases: list[str]) -> None:
    packages = GUEST_PACKAGES + TOOLBOX_PACKAGES + [f"linux-headers-{r}" for r in releases]
    proxies = run(["apt-config", "dump", "Acquire::http::Proxy", "Acquire::https::Proxy"])
    options = ['Acquire::Retries "3";', 'APT::Sandbox::User "root";', *proxies.splitlines()]
    run_contained(["mmdebstrap", "--mode=root", "--variant=apt", "--format=directory",
                   "--dpkgopt=force-unsafe-io", *(f"--aptopt={option}" for option in options),
                   f"--include={','.join(packages)}", SUITE, root, *archive.sources])


def unpack_kernel(root: Path, archive: Archive, release: str) -> None:
    """Unpack rather than install, which would pull in and run an initramfs generator."""
    for package in archive.kernel_packages(release):
        pipeline('dpkg-deb --fsys-tarfile "$1" | tar -x --keep-directory-symlink', root,
                 archive.download(package))
    modules = root / "usr/lib/modules" / release
    image = root / "boot" / f"vmlinuz-{release}"
    if not image.exists():
        shutil.copy(next(modules.glob("vmlinuz*")), image)
    # An emulated CPU would spend seconds of every boot in xz.
    pipeline("find . -name '*.ko.xz' -print0 | xargs -0 -r -n 200 -P 4 xz -d", modules)
    run_contained(["chroot", root, "depmod", release])


def unpack_rdma_core(root: Path, archive: Archive) -> None:
    version = run(["chroot", root, "dpkg-query", "-Wf", "${source:Version}", "libibverbs1"])
    source = root / RDMA_CORE_SRC.lstrip("/")
    source.mkdir()
    run_contained(["tar", "-xf", archive.download_source("rdma-core", version),
                   "--strip-components=1", "--no-same-owner"], source)

    shipped = root / "usr/share/doc/rdma-core/tests"
    for packed in shipped.glob("*.gz"):
        packed.with_suffix("").write_bytes(gzip.decompress(packed.read_bytes()))
    shutil.copytree(shipped, root / "opt/rdma-core/tests", ignore=shutil.ignore_patterns("*.gz"))
    run_contained(["chroot", root, "python3", "-m", "compileall", "-q", "/opt/rdma-core/tests"])


def unpack_checkpatch(root: Path, archive: Archive) -> None:
    """Debian ships it only inside the kernel's source."""
    package = f"linux-source-{KERNELS[-1]}"
    target = root / CHECKPATCH_DIR.lstrip("/")
    target.mkdir()
    files = ("checkpatch.pl", "spelling.txt", "const_structs.checkpatch")
    pipeline('dpkg-deb --fsys-tarfile "$1" | tar -xO "$2" | tar -xJ --strip-components=2 "${@:3}"',
             target, archive.download(package), f"./usr/src/{package}.tar.xz",
             *(f"{package}/scripts/{name}" for name in files))


def make_root(root: Path) -> None:
    scratch = root.with_name("downloads")
    cache.remove(scratch)
    with step("reading Debian's package lists"):
        archive = Archive(scratch)
        releases = [archive.newest_kernel(series) for series in KERNELS]
    with step("installing Debian 13"):
        install_packages(root, archive, releases)
    for release in releases:
        with step(f"unpacking Linux {release}"):
            unpack_kernel(root, archive, release)
    with step("unpacking rdma-core's source and tests"):
        unpack_rdma_core(root, archive)
    with step("unpacking checkpatch"):
        unpack_checkpatch(root, archive)
    cache.remove(scratch)


def make_disk(root: Path, disk: Path) -> None:
    with step("writing the guest's disk"):
        # No journal: every guest's writes are thrown away.
        run_contained(["mke2fs", "-q", "-t", "ext4", "-O", "^has_journal", "-d", root.resolve(),
                       disk, DISK_SIZE])


def make_tree(tree: Tree) -> None:
    with cache.locked(tree.home / "host-packages"):
        install_host_packages()
    cache.make_once(tree.root, make_root)
    cache.make_once(tree.disk, lambda disk: make_disk(tree.root, disk))


def program(work: Callable[[], None]) -> int:
    """Do the work of a program that the runner has started as root, and return its status."""
    os.umask(0o022)
    os.environ.update(PATH=SYSTEM_PATH, LC_ALL="C.UTF-8", DEBIAN_FRONTEND="noninteractive")
    try:
        work()
    except (Failure, OSError) as failure:
        say(str(failure))
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0


if __name__ == "__main__":
    sys.exit(program(lambda: make_tree(Tree(Path(sys.argv[1])))))
