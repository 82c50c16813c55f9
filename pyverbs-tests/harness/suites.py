# SPDX-License-Identifier: GPL-2.0
"""The suites: where their files are, and how those may be run."""

import importlib
import os
import re
import sys
import types
from dataclasses import dataclass
from pathlib import Path

from .device import Device

TOP = Path(__file__).resolve().parent.parent
UPSTREAM = Path("/opt/rdma-core/tests")
VENDOR_FILE = re.compile("mlx5|efa|irdma|cuda")
# A wait for something that must come is so many times as long on this kernel.
SLOWDOWN = int(os.environ.get("SOFTHCA_SLOWDOWN", 1))


@dataclass(frozen=True)
class Suite:
    name: str
    directory: Path
    # Seconds that one test may take.
    patience: int
    # Files that start first, so that the run doesn't end on a long one.
    slow: tuple[str, ...] = ()
    # Files that change or use up something that belongs to the whole machine.
    alone: tuple[str, ...] = ()
    # Every file does.
    all_alone: bool = False
    # The module that its files share.
    rig: str = "own.rig"
    # Its tests choose their own links, and check them.
    on_both_links: bool = False

    @property
    def package(self) -> str:
        return self.directory.name

    @property
    def list_path(self) -> Path:
        return TOP / "expected" / f"{self.name}.txt"

    @property
    def skips_itself(self) -> bool:
        """Our tests never decide to skip. They are left out when the list says so."""
        return self.directory == UPSTREAM

    def runs_alone(self, file: str) -> bool:
        return self.all_alone or file in self.alone

    def files(self) -> list[str]:
        return sorted(path.stem for path in self.directory.glob("test_*.py")
                      if not VENDOR_FILE.search(path.stem))

    def preload(self, device: Device) -> None:
        """Import what every file needs, once, before the processes are forked."""
        if self.directory == UPSTREAM:
            preload_upstream(device)
        else:
            importlib.import_module(self.rig)


def preload_upstream(device: Device) -> None:
    # The package's __init__ would import every vendor's tests, which takes seconds.
    package = types.ModuleType(UPSTREAM.name)
    package.__path__ = [os.fspath(UPSTREAM)]
    sys.modules[package.__name__] = package
    sys.path.append(os.fspath(UPSTREAM))

    # GID 0 is the one that each test would choose, after a search of the whole table.
    argv, sys.argv = sys.argv, [sys.argv[0], "--dev", device.name, "--gid", "0"]
    importlib.import_module("args_parser").parser.parse_args()
    sys.argv = argv
    importlib.import_module("tests.base")


SUITES = {suite.name: suite for suite in (
    Suite("upstream", UPSTREAM, patience=120,
          slow=("test_qpex", "test_rdmacm", "test_mr", "test_qp", "test_device")),
    Suite("own", TOP / "own", patience=120,
          slow=("test_in_c", "test_transfers", "test_keys", "test_direct_verbs"),
          alone=("test_paging", "test_features",
                 "test_removal", "test_export_devices", "test_export_races",
                 "test_ticket_devices", "test_ticket_races")),
    Suite("cgroups", TOP / "cgroups", patience=120, rig="cgroups.rig", on_both_links=True,
          slow=("test_ownership",),
          alone=("test_cpu", "test_devices", "test_isolation", "test_memory")),
    Suite("bench", TOP / "bench", patience=120, all_alone=True, on_both_links=True),
    Suite("limits", TOP / "limits", patience=1800,
          alone=("test_in_c", "test_export_races", "test_ticket_races", "test_tenants")),
)}
