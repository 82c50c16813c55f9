# SPDX-License-Identifier: GPL-2.0
"""Building the module, the provider and the command, into files to lay over a guest's root."""

import os
import re
import shutil
from pathlib import Path

from . import cache, initrd, own_kernel
from .process import Argv, run
from .report import Failure, say, step
from .toolbox import BUILD, SOURCE, Toolbox
from .tree import RDMA_CORE_SRC, Kernel, Tree

MODULE_SOURCES = ("Kbuild", "drivers", "include")
MODULE_DIR = "drivers/infiniband/sw/softhca"
MODULES = {"softhca": ["softhca.ko"], "compat": ["softhca.ko", "rdma_rxe.ko"], "rxe": [],
           "none": []}


def directory(tree: Tree) -> Path:
    """This checkout's build directory. Those of checkouts that have gone are removed."""
    builds = tree.home / "builds"
    ours = builds / cache.digest(bytes(cache.CHECKOUT))

    def make(partial: Path) -> None:
        for link in builds.glob("*/checkout"):
            if not os.path.exists(link):
                shutil.rmtree(link.parent, ignore_errors=True)
        partial.mkdir()
        (partial / "checkout").symlink_to(cache.CHECKOUT)

    cache.make_once(ours, make)
    return ours


def mirror_sources(target: Path) -> None:
    """Copy what changed. Linux 6.12 can build a module only beside its sources."""
    tops = [cache.CHECKOUT / name for name in MODULE_SOURCES]
    names = {str(path.relative_to(cache.CHECKOUT)) for top in tops
             for path in (top, *top.rglob("*")) if path.is_file()}
    listing = target / ".sources"
    target.mkdir(parents=True, exist_ok=True)
    if listing.exists():
        for gone in set(listing.read_text().splitlines()) - names:
            (target / gone).unlink(missing_ok=True)
    listing.write_text("\n".join(names))
    for name in names:
        data, copy = (cache.CHECKOUT / name).read_bytes(), target / name
        if not copy.exists() or copy.read_bytes() != data:
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(data)


class Builder:
    def __init__(self, toolbox: Toolbox) -> None:
        self.toolbox = toolbox

    def run(self, *argv: str | Path) -> str:
        return run(self.toolbox.job(argv), env=self.toolbox.environment())

    def make(self, what: str, name: str, args: Argv) -> None:
        """Run make for the build directory of that name, whose lock the caller holds."""
        # A compiler that is killed leaves half an object, which make would take for a whole one.
        started = self.toolbox.build / name / ".started"
        if started.exists():
            for path in started.parent.rglob("*"):
                if path.is_file() and path.stat().st_mtime_ns > started.stat().st_mtime_ns:
                    path.unlink()
        started.parent.mkdir(exist_ok=True)
        started.touch()
        # make names its other kind of job server after its pid, which here is always 1.
        jobs = [f"-j{len(os.sched_getaffinity(0))}", "--jobserver-style=pipe"]
        try:
            with step(f"building {what}", quiet_for=2):
                warnings = self.run("make", "-s", *jobs, *args)
        except Failure as failure:
            started.unlink()
            raise Failure(f"{what} doesn't build") from failure
        started.unlink()
        if warnings:
            say(f"while building {what}:\n{warnings.rstrip()}")

    def modules(self, kernel: Kernel, wanted: list[str]) -> initrd.Files:
        name = f"module-{kernel.name}"
        out = self.toolbox.build / name
        with cache.locked(out):
            mirror_sources(out)
            self.make(f"the module for Linux {kernel.label}", name,
                      ["-C", kernel.headers, f"M={BUILD / name}", "modules"])
            files = {}
            for module in wanted:
                self.run("strip", "--strip-debug", "-o", BUILD / name / "stripped",
                         BUILD / name / MODULE_DIR / module)
                files[module] = (out / "stripped").read_bytes()
        return {**self.module_index(kernel, files),
                **{f"{kernel.modules}/updates/{module}": initrd.regular(data)
                   for module, data in files.items()}}

    def module_index(self, kernel: Kernel, modules: dict[str, bytes]) -> initrd.Files:
        """What depmod makes of the stock modules and ours. It is too slow to run in a guest."""
        facts = [(module, re.findall(rb"(?<=\0)(?:alias|depends|softdep)=[^\0]*", data))
                 for module, data in modules.items()]
        stock = self.toolbox.path(kernel.stock)
        others = (stock / "modules.dep").read_bytes() + (stock / "modules.alias").read_bytes()
        name = f"depmod-{kernel.name}-{cache.digest(repr(facts).encode() + others)}"

        def make(partial: Path) -> None:
            view = partial / "lib/modules" / kernel.release
            (view / "updates").mkdir(parents=True)
            for module, data in modules.items():
                (view / "updates" / module).write_bytes(data)
            for entry in ("kernel", own_kernel.FOLDER, "updates/dkms", "modules.order",
                          "modules.builtin", "modules.builtin.modinfo"):
                if (stock / entry).exists():
                    (view / entry).symlink_to(f"{kernel.stock}/{entry}")
            (partial / "usr").symlink_to(".")
            self.run("depmod", "-b", BUILD / partial.name, kernel.release)

        cache.make_once(self.toolbox.build / name, make)
        made = self.toolbox.build / name / "lib/modules" / kernel.release
        return {f"{kernel.modules}/{index}": initrd.regular((made / index).read_bytes())
                for index in ("modules.dep", "modules.dep.bin", "modules.alias.bin",
                              "modules.softdep")}

    def provider(self) -> initrd.Files:
        if not (cache.CHECKOUT / "provider").is_dir():
            raise Failure("this checkout has no provider/")
        staging = self.toolbox.build / "provider-root"
        args = ["-C", f"{SOURCE}/provider", f"RDMA_CORE_SRC={RDMA_CORE_SRC}", f"O={BUILD}/provider"]
        with cache.locked(self.toolbox.build / "provider"):
            cache.remove(staging)
            self.make("the provider", "provider", args)
            self.make("the provider", "provider",
                      [*args, "install", f"DESTDIR={BUILD / staging.name}"])
            # In the guest, /lib and its like are links into /usr.
            return {re.sub(r"^/(?=(bin|sbin|lib|lib64)/)", "/usr/", path): entry
                    for path, entry in initrd.read_directory(staging).items()}

    def command(self) -> initrd.Files:
        name = "tools-root"
        staging = self.toolbox.build / name
        with cache.locked(staging):
            cache.remove(staging)
            self.run("make", "-s", "-C", SOURCE / "tools", "install", f"DESTDIR={BUILD / name}")
            # A guest is slow to compile it. By hash, since the initramfs keeps no times.
            self.run("python3", "-m", "compileall", "-q", "--invalidation-mode=checked-hash",
                     BUILD / name)
            return initrd.read_directory(staging)

    def overlay(self, kernel: Kernel, driver: str) -> initrd.Files:
        """A copy in memory, so that another run can rebuild while our guest is up."""
        files: initrd.Files = {}
        if isinstance(kernel, own_kernel.OwnKernel):
            files |= own_kernel.stock_modules(self.toolbox, kernel)
        if driver == "none":
            return files
        files |= self.modules(kernel, MODULES[driver]) if MODULES[driver] else {}
        files |= self.command()
        # With the drop-in too, so that direct verbs can be tried on another provider's device.
        return files if driver == "rxe" else {**files, **self.provider()}
