# SPDX-License-Identifier: GPL-2.0
"""Debian 13's archive, reached through the host's mirror without touching the host's apt state."""

import contextlib
import os
import re
from pathlib import Path

from .process import run, run_contained
from .report import Failure
from .tree import SUITE

KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def update_host_lists() -> None:
    # Some other repository may well be broken. If Debian's own is, the next step says so.
    with contextlib.suppress(Failure):
        run(["apt-get", "update"])


def find_mirror() -> str:
    if chosen := os.environ.get("SOFTHCA_MIRROR"):
        return chosen
    query = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
    if not run_contained(query).split():
        update_host_lists()
    mirrors = run_contained(query).split()
    if not mirrors:
        raise Failure("apt knows no Debian mirror: set SOFTHCA_MIRROR to the URL of one, or run "
                      "this in a privileged Debian container")
    return mirrors[0]


class Archive:
    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        place = f"[signed-by={KEYRING}] {find_mirror()}"
        self.sources = [f"deb {place} {SUITE} main", f"deb {place} {SUITE}-backports main"]

        (scratch / "lists/partial").mkdir(parents=True)
        (scratch / "status").touch()
        (scratch / "sources.list").write_text(
            "\n".join([*self.sources, f"deb-src {place} {SUITE} main", ""]))
        settings = {
            "Dir::Etc::SourceList": scratch / "sources.list",
            "Dir::Etc::SourceParts": "-",
            "Dir::State::Lists": scratch / "lists",
            "Dir::State::Status": scratch / "status",
            "Dir::Cache": scratch,
            "APT::Sandbox::User": "root",
            "Acquire::Retries": 3,
        }
        self.options = [f"-o{name}={value}" for name, value in settings.items()]
        self.apt_get("update", "--error-on=any")
        names = run_contained(["apt-cache", *self.options, "pkgnames", "linux-"])
        self.names = set(names.split())

    def apt_get(self, *args: str) -> None:
        run_contained(["apt-get", *self.options, *args], self.scratch)

    def kernel_packages(self, release: str) -> list[str]:
        """The packages with a kernel's image and modules; none if the archive lacks one."""
        split = [f"linux-base-{release}", f"linux-modules-{release}"]
        for packages in ([f"linux-binary-unsigned-{release}", *split],
                         [f"linux-binary-{release}", *split],
                         [f"linux-image-{release}-unsigned"]):
            if self.names.issuperset(packages):
                return packages
        return []

    def newest_kernel(self, series: str) -> str:
        pattern = re.compile(rf"linux-headers-({re.escape(series)}(?:\.(\d+))?\+deb\d+"
                             r"(?:\+\d+)?-amd64)")
        found = [(int(match[2] or 0), match[1]) for match in map(pattern.fullmatch, self.names)
                 if match and self.kernel_packages(match[1])]
        if not found:
            raise Failure(f"Debian's archive has no Linux {series} for {SUITE}")
        return max(found)[1]

    def download(self, package: str) -> Path:
        self.apt_get("download", package)
        return next(self.scratch.glob(f"{package}_*.deb"))

    def download_source(self, package: str, version: str) -> Path:
        # Some mirrors lack the .dsc, which a plain "apt-get source" insists on.
        self.apt_get("source", "--download-only", "--tar-only", f"{package}={version}")
        return next(self.scratch.glob(f"{package}_*.orig.tar.*z"))
