# SPDX-License-Identifier: GPL-2.0
"""The kernel's files and the system's programs, as "apply" and "doctor" need them."""

import os

from . import driver
from .errors import Failure

# What absolute names are relative to.
ROOT = ""
# udev gives its helpers no PATH, and that of an ordinary user lacks sbin.
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def exists(path: str) -> bool:
    return os.path.exists(ROOT + path)


def listing(path: str) -> list[str]:
    try:
        return sorted(os.listdir(ROOT + path))
    except OSError:
        return []


def data(path: str) -> bytes:
    """Empty if it can't be read."""
    try:
        with open(ROOT + path, "rb") as file:
            return file.read()
    except OSError:
        return b""


def text(path: str) -> str:
    return os.fsdecode(data(path)).strip()


def run(program: str, *arguments: str) -> tuple[bool, str]:
    """Whether it succeeded, and what it printed."""
    import subprocess
    path = ":".join(filter(None, (os.environ.get("PATH"), SYSTEM_PATH)))
    try:
        result = subprocess.run([program, *arguments], env={"PATH": path, "LC_ALL": "C"},
                                stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                                stderr=subprocess.STDOUT)
    except FileNotFoundError:
        raise Failure(f"the program '{program}' is not installed") from None
    return not result.returncode, " ".join(os.fsdecode(result.stdout).split())


def has_interface(name: str) -> bool:
    return exists(f"/sys/class/net/{name}")


def device_file(device: str, name: str) -> str:
    return f"/sys/class/infiniband/{device}/{name}"


def has_device(name: str) -> bool:
    return exists(device_file(name, ""))


def is_ours(device: str) -> bool:
    return exists(device_file(device, driver.OUR_MARK))


def our_devices() -> list[str]:
    return list(filter(is_ours, listing("/sys/class/infiniband")))


def interface_of(device: str) -> str:
    return text(device_file(device, "parent"))


def dropin_is_loaded() -> bool:
    return exists("/sys/module/softhca/holders/rdma_rxe")


def stock_rxe_is_loaded() -> bool:
    return exists("/sys/module/rdma_rxe") and not dropin_is_loaded()
