# SPDX-License-Identifier: GPL-2.0
"""Debian's kernel, laid out as a build directory. Compiling one would take too long for a test."""

import os
import shutil
from pathlib import Path

from softhca_vm import guest, tree

MODULES = [*guest.BOOT_MODULES, "rdma_rxe", "rdma_ucm", "crc32_pclmul"]


def make(top, series="6.12"):
    debian = tree.ensure()
    kernel = debian.kernel(series)
    shutil.copytree(debian.path(kernel.headers), top, symlinks=True)
    for link in filter(Path.is_symlink, list(top.iterdir())):
        target = os.path.normpath(Path(kernel.headers) / link.readlink())
        link.unlink()
        link.symlink_to(target)
    (top / "include/config/kernel.release").write_text(f"{kernel.release}\n")

    stock = debian.path(kernel.modules)
    needs = [line.replace(":", "").split()
             for line in (stock / "modules.dep").read_text().splitlines()]
    modules = {path.removeprefix("kernel/"): stock / path for paths in needs for path in paths
               if Path(paths[0]).stem.replace("-", "_") in MODULES}
    for name, source in {**modules, "arch/x86/boot/bzImage": debian.path(kernel.image),
                         "modules.builtin": stock / "modules.builtin",
                         "modules.builtin.modinfo": stock / "modules.builtin.modinfo"}.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, top / name)
    (top / "modules.order").write_text("".join(f"{name[:-2]}o\n" for name in modules))
    return top


def configure(top, **options):
    """Change .config alone. None takes an option out."""
    lines = [line for line in (top / ".config").read_text().splitlines()
             if line.partition("=")[0].removeprefix("CONFIG_") not in options]
    lines += [f"CONFIG_{name}={value}" for name, value in options.items() if value]
    (top / ".config").write_text("\n".join([*lines, ""]))
