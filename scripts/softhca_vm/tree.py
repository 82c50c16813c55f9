# SPDX-License-Identifier: GPL-2.0
"""The Debian 13 tree: what is in it, and where. bootstrap.py makes it."""

from dataclasses import dataclass
from pathlib import Path

from . import cache
from .process import run_as_root
from .report import Failure, say

SUITE = "trixie"
KERNELS = ("6.12", "7.3")

GUEST_PACKAGES = """
    busybox-static kmod procps psmisc util-linux mount less file xz-utils e2fsprogs netbase
    iproute2 iputils-ping ethtool iperf3 nftables tcpdump tshark strace gdb linux-perf nvme-cli
    rdma-core ibverbs-providers ibverbs-utils rdmacm-utils perftest
    gcc make libc6-dev libibverbs-dev librdmacm-dev
    python3 python3-pyverbs python3-scapy python3-pytest
    fio nfs-kernel-server nfs-common srptools open-iscsi
    ucx-utils libfabric-bin openmpi-bin libopenmpi-dev qperf
    dkms systemd
""".split()
TOOLBOX_PACKAGES = """
    qemu-system-x86 libasan8 libubsan1 sparse shellcheck mypy flake8 perl git
    cmake ninja-build pkgconf libnl-3-dev libnl-route-3-dev libudev-dev
    debhelper dh-dkms mandoc
""".split()

# Raise this with any change to bootstrap.py that existing trees must not miss.
RECIPE = 1

RDMA_CORE_SRC = "/usr/src/rdma-core"
CHECKPATCH_DIR = "/usr/src/checkpatch"


@dataclass(frozen=True)
class Kernel:
    series: str
    release: str

    @property
    def name(self) -> str:
        """What tells it from the others in a build directory."""
        return self.series

    @property
    def label(self) -> str:
        """What a guest's programs know it by."""
        return self.series

    @property
    def arguments(self) -> list[str]:
        """For its command line."""
        return []

    @property
    def slowdown(self) -> int:
        """How many times as long a test should wait before it takes something to have hung."""
        return 1

    @property
    def epilogue(self) -> list[str]:
        """Shell commands for after the user's, which make it log what it has found."""
        return []

    @property
    def image(self) -> str:
        return f"/boot/vmlinuz-{self.release}"

    @property
    def modules(self) -> str:
        return f"/usr/lib/modules/{self.release}"

    @property
    def stock(self) -> str:
        """Where the toolbox has the kernel's own modules."""
        return self.modules

    @property
    def host_directories(self) -> list[Path]:
        """What the toolbox and the guests need of the host for it."""
        return []

    @property
    def headers(self) -> str:
        return f"/usr/src/linux-headers-{self.release}"


@dataclass(frozen=True)
class Tree:
    home: Path

    @property
    def root(self) -> Path:
        return self.home / "root"

    @property
    def disk(self) -> Path:
        """The same files as an ext4 image, which a guest reads much faster than a share."""
        return self.home / "disk.ext4"

    def path(self, inside: str | Path) -> Path:
        return self.root / str(inside).lstrip("/")

    def kernel(self, series: str) -> Kernel:
        image = next(self.path("/boot").glob(f"vmlinuz-{series}[.+]*"))
        return Kernel(series, image.name.removeprefix("vmlinuz-"))


def ensure() -> Tree:
    """The tree for this recipe, made first if it isn't there."""
    recipe = repr((RECIPE, SUITE, KERNELS, sorted(GUEST_PACKAGES + TOOLBOX_PACKAGES)))
    tree = Tree(cache.directory() / f"tree-{cache.digest(recipe.encode())}")
    if tree.root.exists() and tree.disk.exists():
        return tree

    tree.home.mkdir(parents=True, exist_ok=True)
    say(f"making a Debian 13 tree in {tree.home}; this happens once, and takes a few minutes")
    say("this needs root, to install mmdebstrap and to unpack packages with their owners")
    if not run_as_root("bootstrap", tree.home):
        raise Failure("the tree could not be made")
    return tree
