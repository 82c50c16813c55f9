# SPDX-License-Identifier: GPL-2.0
"""The driver's files. Nothing else knows where they are or how they are written."""

import errno
import os

from .errors import Failure

PROC = "/proc/driver/softhca"
DEVICES = "/sys/class/infiniband"
# A file that only our devices have, of either type.
OUR_MARK = "force_wire"

OBJECTS = ("contexts", "pds", "cqs", "qps", "srqs", "mrs", "mws", "ahs", "tickets", "exports",
           "imports")
TRAFFIC = ("sent_bytes", "received_bytes", "requests", "errors")
COUNTERS = (*OBJECTS, "pinned", "backlog", *TRAFFIC)

NOT_LOADED = "the softhca module is not loaded"
NOT_ADMINISTRATOR = "permission denied: only an administrator of the host can set a limit"

Row = dict[str, str]


def unescape(value: bytes) -> str:
    r"""Undo \ooo, as in /proc/mounts. Bytes that aren't text are kept as in a file's name."""
    first, *rest = value.split(b"\\")
    return os.fsdecode(first + b"".join(bytes([int(part[:3], 8)]) + part[3:] for part in rest))


def read(name: str) -> list[Row]:
    try:
        with open(f"{PROC}/{name}", "rb") as file:
            lines = file.read().splitlines()
    except FileNotFoundError:
        raise Failure(NOT_LOADED) from None
    return [{key.decode(): unescape(value)
             for key, _, value in (word.partition(b"=") for word in line.split())}
            for line in lines]


def limit_of(row: Row) -> int | None:
    return None if row["pinned_max"] == "max" else int(row["pinned_max"])


def no_such_device(name: str) -> Failure:
    return Failure(f"there is no softhca device called '{name}'")


def devices(rows: list[Row], wanted: str | None) -> list[str]:
    """The names of all our devices, or the one that is wanted, if it is ours."""
    # The rows name only devices in use, and sysfs may be another network namespace's.
    names = {row["device"] for row in rows}
    if os.path.isdir(DEVICES):
        names |= {name for name in os.listdir(DEVICES)
                  if os.path.exists(f"{DEVICES}/{name}/{OUR_MARK}")}
    if wanted is None:
        return sorted(names)
    if wanted not in names:
        raise no_such_device(wanted)
    return [wanted]


def set_limit(device: str, cgroup_id: int, limit: int | None) -> None:
    name = os.fsencode(device)
    if name.split() != [name]:
        raise no_such_device(device)
    line = name + f" {cgroup_id} pinned={'max' if limit is None else limit}\n".encode()
    try:
        fd = os.open(f"{PROC}/cgroups", os.O_WRONLY)
    except FileNotFoundError:
        raise Failure(NOT_LOADED) from None
    except PermissionError:
        raise Failure(NOT_ADMINISTRATOR) from None
    try:
        os.write(fd, line)
    except PermissionError:
        raise Failure(NOT_ADMINISTRATOR) from None
    except FileNotFoundError:
        raise Failure("the cgroup has been removed, or is outside this cgroup namespace") from None
    except OSError as error:
        if error.errno == errno.ENODEV:
            raise no_such_device(device) from None
        raise Failure(f"the driver refused the limit on '{device}': {error.strerror}") from None
    finally:
        os.close(fd)
