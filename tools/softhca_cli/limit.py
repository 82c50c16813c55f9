# SPDX-License-Identifier: GPL-2.0
"""softhca limit"""

from . import driver, output, sizes
from .cgroupfs import Mounts
from .driver import Row
from .errors import Failure, UsageError

HELP = """\
usage: softhca limit DEVICE CGROUP_DIR pinned=SIZE|max   set a limit, or remove it
       softhca limit DEVICE CGROUP_DIR                   show a cgroup's count and limit
       softhca limit [DEVICE]                            list the limits

Limit the memory that a cgroup and its descendants may pin on a device. A
registration past the limit fails with ENOMEM. Only an administrator sets limits.

  CGROUP_DIR  a directory of a cgroup2 file system, such as /sys/fs/cgroup/tenant
  SIZE        bytes, or with a unit that is a power of 1024: 4096, 64M, 64MiB, 1.5G
  --json      print JSON; after setting a limit, print the result
"""
OPTIONS = ["json"]


def parse_setting(word: str) -> int | None:
    key, equals, value = word.partition("=")
    if key != "pinned" or not equals:
        raise UsageError(f"'{word}' is not a limit: write pinned=SIZE or pinned=max")
    return None if value.lower() == "max" else sizes.parse(value)


def all_limits(device: str | None) -> list[Row]:
    rows = driver.read("cgroups")
    devices = driver.devices(rows, device)
    return sorted((row for row in rows
                   if row["device"] in devices and driver.limit_of(row) is not None),
                  key=lambda row: (row["device"], row["cgroup"].split("/")))


def one_cgroup(mounts: Mounts, device: str, directory: str) -> Row:
    rows = driver.read("cgroups")
    driver.devices(rows, device)
    cgroup_id = str(mounts.id_of(directory))
    for row in rows:
        if (row["device"], row["id"]) == (device, cgroup_id):
            return row
    # The driver leaves out a cgroup that has nothing, but also one that we may not see.
    path = mounts.path_of(directory)
    if path is None:
        raise Failure(f"can't show '{directory}': it is mounted from outside this cgroup namespace")
    return {"device": device, "cgroup": path, "id": cgroup_id, "removed": "0", "pinned": "0",
            "pinned_max": "max"}


def as_json(mounts: Mounts, row: Row) -> dict[str, object]:
    return {"device": output.unicode(row["device"]), **mounts.names(row["cgroup"], int(row["id"])),
            "removed": row["removed"] == "1", "pinned": int(row["pinned"]),
            "pinned_max": driver.limit_of(row)}


def as_text(rows: list[Row]) -> list[str]:
    return output.table([
        ["DEVICE", "PINNED", "LIMIT", "CGROUP"],
        *([row["device"], sizes.show(int(row["pinned"])), sizes.show_limit(driver.limit_of(row)),
           row["cgroup"] + (" (removed)" if row["removed"] == "1" else "")] for row in rows)])


def run(arguments: list[str], options: dict[str, str]) -> None:
    if len(arguments) > 3:
        raise UsageError(f"'{arguments[3]}' is one argument too many; see 'softhca limit --help'")
    if any(word.startswith("pinned=") for word in arguments[:2]):
        raise UsageError("a limit comes after a device and a cgroup: "
                         "softhca limit DEVICE CGROUP_DIR pinned=SIZE")
    mounts = Mounts()
    if len(arguments) < 2:
        rows = all_limits(arguments[0] if arguments else None)
        if "--json" in options:
            output.write_json({"limits": [as_json(mounts, row) for row in rows]})
        else:
            output.write(as_text(rows))
        return

    device, directory, *settings = arguments
    if settings:
        limit = parse_setting(settings[0])
        driver.set_limit(device, mounts.id_of(directory), limit)
    if "--json" in options:
        output.write_json(as_json(mounts, one_cgroup(mounts, device, directory)))
    elif not settings:
        output.write(as_text([one_cgroup(mounts, device, directory)]))
