# SPDX-License-Identifier: GPL-2.0
"""Making a layer and its disk image. Like bootstrap.py, this needs root, so it is a program."""

import contextlib
import shutil
import sys
import time
from pathlib import Path

from . import bootstrap, cache
from .layer import Layer, is_file
from .process import run_contained
from .report import Failure, step

UNUSED_SECONDS = 14 * 24 * 3600


def remove_unused(layers: Path) -> None:
    for stamp in layers.glob("*.used"):
        home = stamp.with_suffix("")
        # Another run may be doing the same.
        with contextlib.suppress(FileNotFoundError):
            if stamp.stat().st_mtime < time.time() - UNUSED_SECONDS:
                stamp.unlink()
                # Never half a layer under its own name.
                cache.remove(home.rename(home.with_suffix(".unused")))


def fill(layer: Layer, root: str, cwd: str, script: str, packages: list[str]) -> None:
    given = layer.home / "given"
    given.mkdir(parents=True)
    for number, package in enumerate(filter(is_file, packages)):
        shutil.copyfile(package, given / f"{number}.deb")
    if script:
        shutil.copyfile(script, given / "prepare")
    names = [package for package in packages if not is_file(package)]
    with step("installing into the layer"):
        try:
            run_contained(["sh", Path(__file__).with_name("layer.sh"), root, cwd, *names],
                          layer.home)
        except Failure:
            cache.remove(layer.home)
            raise Failure("a package or the --prepare script failed, as shown above") from None
    cache.remove(given)
    bootstrap.make_disk(layer.files.parent, layer.disk)


def make(root: str, home: str, cwd: str, script: str, *packages: str) -> None:
    remove_unused(Path(home).parent)
    cache.make_once(Path(home),
                    lambda partial: fill(Layer(partial), root, cwd, script, list(packages)))


if __name__ == "__main__":
    sys.exit(bootstrap.program(lambda: make(*sys.argv[1:])))
