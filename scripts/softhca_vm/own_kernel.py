# SPDX-License-Identifier: GPL-2.0
"""A kernel that the user has built: whether it will do, and its modules as a guest wants them."""

import re
from dataclasses import dataclass
from pathlib import Path

from . import cache, initrd
from .process import run
from .report import Failure, say, step
from .toolbox import BUILD, Toolbox
from .tree import KERNELS, Kernel

IMAGE = "arch/x86/boot/bzImage"
RELEASE = "include/config/kernel.release"
# Not "kernel", which a guest already has if the release is that of one of Debian's.
FOLDER = "own"

BOOTING = """
    X86_64 MODULES PRINTK MULTIUSER FUTEX BLK_DEV_INITRD BINFMT_ELF BINFMT_SCRIPT DEVTMPFS PROC_FS
    PROC_SYSCTL SYSFS TMPFS CGROUPS UNIX98_PTYS SERIAL_8250_CONSOLE PCI VIRTIO_PCI VIRTIO_BLK
    VIRTIO_CONSOLE VIRTIO_NET EXT4_FS NET_9P NET_9P_VIRTIO 9P_FS UNIX INET IPV6
""".split()
RDMA = ["INFINIBAND", "INFINIBAND_USER_ACCESS", "INFINIBAND_ADDR_TRANS"]
SOFTHCA = [*RDMA, "NET_UDP_TUNNEL", "CRC32", "DMA_SHARED_BUFFER", "MMU_NOTIFIER"]
DRIVERS = {"softhca": SOFTHCA, "compat": SOFTHCA, "rxe": [*RDMA, "RDMA_RXE"], "none": []}
# These have no prompt of their own.
SELECTED_BY = {"NET_UDP_TUNNEL": "VXLAN", "MMU_NOTIFIER": "INFINIBAND_ON_DEMAND_PAGING",
               "VHOST_TASK": "VHOST_NET", "VIRT_XFER_TO_GUEST_WORK": "KVM"}
WITHOUT = {
    "VHOST_TASK": "bulk work is not charged to a process's cgroup",
    "VIRT_XFER_TO_GUEST_WORK": "cpu.max doesn't hold bulk work back",
    "MEMCG": "rings are not charged to a memory cgroup",
    "CGROUP_RDMA": "there is no rdma.max",
}


@dataclass(frozen=True)
class OwnKernel(Kernel):
    directory: Path

    @property
    def name(self) -> str:
        return f"own-{cache.digest(bytes(self.directory))}"

    @property
    def image(self) -> str:
        return str(self.directory / IMAGE)

    @property
    def headers(self) -> str:
        return str(self.directory)

    @property
    def stock(self) -> str:
        return f"{BUILD}/kernel-{self.name}/lib/modules/{self.release}"

    @property
    def host_directories(self) -> list[Path]:
        """A build with O= refers to its source by an absolute name."""
        source = self.directory / "source"
        return [self.directory, *([source.resolve()] if source.is_dir() else [])]


def load(directory: Path) -> OwnKernel:
    for name in (".config", RELEASE, IMAGE, "modules.order", "modules.builtin", "Module.symvers"):
        if not (directory / name).is_file():
            raise Failure(f"{directory} has no {name}: name the build directory of an x86-64 "
                          "kernel with CONFIG_MODULES, after 'make bzImage modules'")
    release = (directory / RELEASE).read_text().strip()
    return OwnKernel(".".join(re.findall(r"\d+", release)[:2]), release, directory)


def spell(option: str) -> str:
    hint = f" (which CONFIG_{SELECTED_BY[option]} selects)" if option in SELECTED_BY else ""
    return f"CONFIG_{option}{hint}"


def check(kernel: OwnKernel, driver: str, also: list[str]) -> None:
    """Name all that is wrong at once, since each attempt costs the user a kernel build."""
    text = (kernel.directory / ".config").read_text(errors="replace")
    config = dict(re.findall(r"(?m)^CONFIG_(\w+)=([ym])$", text))
    faults = [f"it lacks {spell(option)}" for option in [*BOOTING, *DRIVERS[driver], *also]
              if option not in config]
    ours = DRIVERS[driver] is SOFTHCA
    if ours and "MODULE_SIG_FORCE" in config:
        faults.append("it has CONFIG_MODULE_SIG_FORCE, and our modules are unsigned")
    if ours and "CC_IS_CLANG" in config:
        faults.append("it was built with clang, and our modules are built with gcc")
    if driver == "compat" and config.get("RDMA_RXE") == "y":
        faults.append("it has CONFIG_RDMA_RXE built in, where the drop-in can't replace it")
    if faults:
        raise Failure("\n  ".join([f"the kernel in {kernel.directory} won't do:", *faults]))
    if not ours:
        return
    if kernel.series not in KERNELS:
        say(f"softhca is made for Linux {' and '.join(KERNELS)}, and may not build for this one")
    for option, loss in WITHOUT.items():
        applies = option != "VIRT_XFER_TO_GUEST_WORK" or not kernel.series.startswith("6.")
        if applies and option not in config:
            say(f"the kernel lacks {spell(option)}, so {loss}")


def link_modules(toolbox: Toolbox, kernel: OwnKernel, modules: list[Path], top: Path) -> None:
    """In place of modules_install, which would run make in the user's directory."""
    target = top / "lib/modules" / kernel.release
    (target / FOLDER).mkdir(parents=True)
    for module in modules:
        (target / FOLDER / module).parent.mkdir(parents=True, exist_ok=True)
        (target / FOLDER / module).symlink_to(kernel.directory / module)
    (target / "modules.order").write_text("".join(f"{FOLDER}/{module}\n" for module in modules))
    for listing in kernel.directory.glob("modules.builtin*"):
        (target / listing.name).write_bytes(listing.read_bytes())
    (top / "usr").symlink_to(".")
    run(toolbox.job(["depmod", "-b", BUILD / top.name, kernel.release]), env=toolbox.environment())


def stock_modules(toolbox: Toolbox, kernel: OwnKernel) -> initrd.Files:
    """Index the kernel's modules if they have changed. Returns what leads a guest to them."""
    modules = [Path(line).with_suffix(".ko")
               for line in (kernel.directory / "modules.order").read_text().split()]
    times = {path: (kernel.directory / path).stat().st_mtime_ns for path in [Path(IMAGE), *modules]}
    state = cache.digest(repr((kernel.release, times)).encode())
    top = toolbox.build / f"kernel-{kernel.name}"
    with cache.locked(top):
        if not (top / state).exists():
            cache.remove(top)
            with step(f"indexing the modules of Linux {kernel.release}", quiet_for=2):
                link_modules(toolbox, kernel, modules, top)
            (top / state).touch()
        return {f"{kernel.modules}/{FOLDER}": initrd.link(f"{kernel.stock}/{FOLDER}"),
                **{f"{kernel.modules}/{index.name}": initrd.regular(index.read_bytes())
                   for index in toolbox.path(kernel.stock).glob("modules.*")}}
