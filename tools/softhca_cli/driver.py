# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The driver's files. Nothing else knows where they are or how they are written."""

import errno
import io
import os

from .errors import Failure, UsageError

PROC = "/proc/driver/softhca"
DEVICES = "/sys/class/infiniband"
# A file that only our devices have, of either type.
OUR_MARK = "force_wire"

OBJECTS = ("contexts", "pds", "cqs", "qps", "srqs", "mrs", "mws", "ahs", "tickets", "exports",
           "imports", "xrcds", "dms")
TRAFFIC = ("sent_bytes", "received_bytes", "requests", "errors")
COUNTERS = (*OBJECTS, "pinned", "backlog", *TRAFFIC)
CAPTURE_BUFFER = 16 << 20

NOT_LOADED = "the softhca module is not loaded"
NOT_ADMINISTRATOR = "permission denied: only an administrator of the host can set a limit"

Row = dict[str, str]


def unescape(value: bytes) -> str:
    r"""Undo \ooo, as in /proc/mounts. Bytes that aren't text are kept as in a file's name."""
    first, *rest = value.split(b"\\")
    return os.fsdecode(first + b"".join(bytes([int(part[:3], 8)]) + part[3:] for part in rest))


def row_of(line: bytes) -> Row:
    """A text is the rest of its line."""
    words, marker, text = line.partition(b" text=")
    return {key.decode(): unescape(value) for key, _, value in
            (word.partition(b"=") for word in words.split() + [b"text=" + text] * bool(marker))}


def rows_of(data: bytes) -> list[Row]:
    return list(map(row_of, data.splitlines()))


def missing(name: str) -> Failure:
    if os.path.isdir(PROC):
        return Failure(f"the loaded softhca module is too old to have '{name}'", code=errno.ENOTSUP)
    return Failure(NOT_LOADED, code=errno.ENODEV)


def open_rows(name: str) -> io.BufferedReader:
    try:
        return open(f"{PROC}/{name}", "rb")
    except FileNotFoundError:
        raise missing(name) from None


def read(name: str) -> list[Row]:
    with open_rows(name) as file:
        return rows_of(file.read())


def limit_of(row: Row) -> int | None:
    return None if row["pinned_max"] == "max" else int(row["pinned_max"])


def no_such_device(name: str) -> Failure:
    return Failure(f"there is no softhca device called '{name}'", code=errno.ENODEV)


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


def settings_file(device: str, name: str) -> str:
    devices([], device)
    if not os.path.exists(path := f"{DEVICES}/{device}/{name}"):
        raise missing(name)
    return path


def read_settings(device: str, name: str) -> Row:
    """Those of "faults" or "strict". Empty if it is off."""
    with open(settings_file(device, name), "rb") as file:
        line = file.read().strip()
    return {} if line == b"off" else row_of(line)


def write_settings(device: str, name: str, settings: Row) -> None:
    line = " ".join(f"{key}={value}" for key, value in settings.items()) or "off"
    try:
        with open(settings_file(device, name), "wb", buffering=0) as file:
            file.write(f"{line}\n".encode())
    except PermissionError:
        raise Failure(f"permission denied: only an administrator can change '{name}' of {device}",
                      code=errno.EACCES) from None
    except OSError as error:
        if error.errno == errno.EINVAL:
            raise UsageError(f"the driver refused '{line}'") from None
        raise


def open_capture(device: str) -> int:
    """A descriptor that gives a pcap file, and doesn't block."""
    try:
        with open(f"{PROC}/capture", "r+b", buffering=0) as file:
            file.write(os.fsencode(device))
            os.set_blocking(file.fileno(), False)
            return os.dup(file.fileno())
    except FileNotFoundError:
        raise missing("capture") from None
    except PermissionError:
        raise Failure("permission denied: only root can capture packets") from None
    except OSError as error:
        if error.errno == errno.EBUSY:
            raise Failure(f"{device} is being captured already") from None
        if error.errno == errno.ENODEV:
            raise no_such_device(device) from None
        raise


def capture_missed(device: str) -> int:
    """0 if the device has gone."""
    try:
        with open(f"{DEVICES}/{device}/ports/1/hw_counters/capture_missed") as file:
            return int(file.read())
    except OSError:
        return 0
