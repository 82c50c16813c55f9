# SPDX-License-Identifier: GPL-2.0
"""The C programs, which print their samples one a line: a name and a number."""

import functools
import os
from pathlib import Path

from .machine import HERE, PATIENCE
from .rows import Samples
from .testbed import Host


@functools.cache
def path(name: str) -> Path:
    """ "make bench" has compiled it in the toolbox. A guest can too, but far more slowly."""
    out = Path(os.environ["SOFTHCA_BUILD"], "bench")
    HERE.run(f"make -s -C $SOFTHCA_SRC/scripts/softhca_bench O={out} {out / name}", 300)
    return out / name


def case(program: str, name: str, host: Host, **settings: object) -> str:
    """The command for a case of a program on the C tests' rig."""
    variables = " ".join(f"{key.upper()}={value}" for key, value in settings.items())
    return host.command(f"env {variables} {path(program)} {host.device} {host.gid_index} 0 {name}")


def parse(output: str) -> Samples:
    samples: Samples = {}
    for name, value in map(str.split, output.splitlines()):
        samples.setdefault(name, []).append(float(value))
    return samples


def sample(command: str, timeout: float = PATIENCE) -> Samples:
    return parse(HERE.run(command, timeout))
