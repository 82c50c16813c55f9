# SPDX-License-Identifier: GPL-2.0
"""A layer: what a user's packages and script change in the tree. make_layer.py makes it."""

from dataclasses import dataclass
from pathlib import Path

from . import cache
from .process import run_as_root
from .report import Failure, say
from .tree import Tree

# Raise this with any change to make_layer.py or layer.sh that existing layers must not miss.
RECIPE = 1


@dataclass(frozen=True)
class Layer:
    home: Path

    @property
    def files(self) -> Path:
        """The upper directory of an overlay on the tree."""
        return self.home / "disk/upper"

    @property
    def disk(self) -> Path:
        return self.home / "disk.ext4"

    @property
    def last_use(self) -> Path:
        """Beside the layer, which is root's."""
        return self.home.with_suffix(".used")


def is_file(package: str) -> bool:
    return package.endswith(".deb")


def ensure(tree: Tree, packages: list[str], script: Path | None, cwd: Path) -> Layer | None:
    """The layer for these, made first if it isn't there. Files count by their contents."""
    if not packages and not script:
        return None
    identities = {cache.digest(Path(p).read_bytes()) if is_file(p) else p for p in packages}
    recipe = repr((RECIPE, sorted(identities), script and script.read_bytes()))
    layer = Layer(tree.home / "layers" / cache.digest(recipe.encode()))
    layer.home.parent.mkdir(exist_ok=True)
    layer.last_use.touch()
    if not layer.home.exists():
        say(f"making a layer in {layer.home}; this happens once, and needs root")
        if not run_as_root("make_layer", tree.root, layer.home, cwd, script or "", *packages):
            raise Failure("the layer could not be made")
    return layer
