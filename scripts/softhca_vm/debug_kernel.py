# SPDX-License-Identifier: GPL-2.0
"""The debug kernel: the newest of Debian's series, built from its source with debug.config."""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from . import cache, own_kernel
from .process import tethered
from .report import Failure, say, step
from .toolbox import SOURCE
from .tree import KERNELS, SUITE, Tree

NAME = "debug"
HERE = Path(__file__).parent
SOURCE_PACKAGE = f"linux-source-{KERNELS[-1]}"
PACKAGES = f"{SOURCE_PACKAGE}/{SUITE}-backports bc bison flex libelf-dev libssl-dev"


@dataclass(frozen=True)
class DebugKernel(own_kernel.OwnKernel):
    @property
    def label(self) -> str:
        return NAME

    @property
    def arguments(self) -> list[str]:
        """An interface that is still held after 10 s is reported, and this kernel is slower."""
        return ["kmemleak.verbose=1", "sysctl.net.core.netdev_unregister_timeout_secs=120"]

    @property
    def slowdown(self) -> int:
        return 10

    @property
    def epilogue(self) -> list[str]:
        """kmemleak reports an object that is 5 s old, and the same in two scans."""
        scan = "echo scan > /sys/kernel/debug/kmemleak || exit 125"
        return [scan, "sleep 5", scan]


def build(directory: Path) -> None:
    """In a run of its own, since a process can enter only one toolbox."""
    directory.mkdir()
    inside = SOURCE / HERE.relative_to(cache.CHECKOUT)
    argv = [HERE.with_name("softhca-vm"), "--packages", PACKAGES, "--toolbox", "--",
            "unshare", "--pid", "--kill-child", "sh", inside / "debug_kernel.sh",
            f"/usr/src/{SOURCE_PACKAGE}.tar.xz", inside / "debug.config"]
    say(f"building the debug kernel in {directory.parent}; this happens once")
    with step("building the debug kernel"):
        if subprocess.run(tethered([sys.executable, *map(str, argv)]), cwd=directory,
                          stdin=subprocess.DEVNULL, stdout=sys.stderr).returncode:
            raise Failure("the debug kernel could not be built")


def ensure(tree: Tree) -> DebugKernel:
    lines = (HERE / "debug.config").read_text().splitlines()
    options = sorted(line for line in lines if line.startswith("CONFIG_"))
    directory = tree.home / f"{NAME}-{cache.digest(repr(options).encode())}"
    cache.make_once(directory, build)
    built = own_kernel.load(directory)
    return DebugKernel(built.series, built.release, directory)
