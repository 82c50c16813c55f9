# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Between a cgroup's directory and the driver's names for it: its id and its path."""

import os
import stat

from . import output
from .driver import unescape
from .errors import Failure

MOUNTINFO = "/proc/self/mountinfo"


def moved(path: str, old: str, new: str) -> str | None:
    """Where path would be if the directory old were at new; None if it isn't under old."""
    if not f"{path}/".startswith(f"{old.rstrip('/')}/"):
        return None
    return (new.rstrip("/") + path[len(old.rstrip("/")):]).rstrip("/") or "/"


class Mounts:
    """A mount may show only a part of the hierarchy, or be hidden by another."""

    def __init__(self) -> None:
        # Every cgroup2 mount has the same device number.
        self.device: int | None = None
        self.roots: dict[str, str] = {}
        with open(MOUNTINFO, "rb") as file:
            for line in file:
                mount, _, filesystem = line.partition(b" - ")
                if filesystem.startswith(b"cgroup2 "):
                    _, _, number, root, point, *_ = mount.split(b" ")
                    self.device = os.makedev(*map(int, number.split(b":")))
                    self.roots[unescape(point)] = unescape(root)

    def id_of(self, directory: str) -> int:
        try:
            status = os.stat(directory)
        except OSError as error:
            raise Failure(f"'{directory}' is not a cgroup: {error.strerror}") from None
        if not stat.S_ISDIR(status.st_mode):
            raise Failure(f"'{directory}' is not a cgroup: it is not a directory")
        if status.st_dev != self.device:
            raise Failure(f"'{directory}' is not a cgroup: it is not in a cgroup2 file system")
        return status.st_ino

    def path_of(self, directory: str) -> str | None:
        """None if the mount was made outside our cgroup namespace, and so doesn't say."""
        real = os.path.realpath(directory)
        for point in sorted(self.roots, key=len, reverse=True):
            if path := moved(real, point, self.roots[point]):
                return None if ".." in path.split("/") else path
        return None

    def directory_of(self, path: str, cgroup_id: int) -> str | None:
        for point, root in self.roots.items():
            directory = moved(path, root, point)
            try:
                if directory and self.id_of(directory) == cgroup_id:
                    return directory
            except Failure:
                continue
        return None

    def names(self, path: str, cgroup_id: int) -> dict[str, object]:
        """How every command's JSON identifies a cgroup."""
        directory = self.directory_of(path, cgroup_id)
        return {"cgroup": output.unicode(path),
                "directory": directory and output.unicode(directory), "id": cgroup_id}
