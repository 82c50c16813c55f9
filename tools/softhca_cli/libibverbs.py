# SPDX-License-Identifier: GPL-2.0
"""The libibverbs that programs get here: where it seeks providers, and which devices it opens."""

import ctypes
import os
import re
from ctypes import POINTER, c_char_p, c_void_p

from . import system

SONAME = "libibverbs.so.1"


def locate() -> str | None:
    try:
        ctypes.CDLL(SONAME)
    except OSError:
        return None
    with open("/proc/self/maps", errors="surrogateescape") as maps:
        return next(line[line.index("/"):-1] for line in maps if "/libibverbs.so" in line)


def first_match(pattern: bytes, path: str) -> str:
    match = re.search(pattern, system.data(path))
    return os.fsdecode(match[1]) if match else ""


def interface(path: str) -> str:
    """The number of the private interface that the library has, or that a provider wants."""
    return first_match(rb"IBVERBS_PRIVATE_(\d+)\0", path)


def providers(library: str, name: str) -> list[str]:
    """Those of that name, for whatever interface, in the order that the library would try."""
    directories = [first_match(rb"\0(/[^\0]+)/lib%s-rdmav\d+\.so\0", library),
                   *os.environ.get("LD_LIBRARY_PATH", "").split(":"), os.path.dirname(library)]
    return [f"{directory}/{file}" for directory in filter(None, directories)
            for file in system.listing(directory)
            if re.fullmatch(rf"lib{name}-rdmav\d+\.so", file)
            and system.exists(f"{directory}/{file}")]


def configuration(library: str) -> str:
    return first_match(rb"\0(/[^\0]+/libibverbs\.d)\0", library) or "/etc/libibverbs.d"


def is_told_of(library: str, name: str) -> bool:
    directory = configuration(library)
    lines = [line.split()[:2] for file in system.listing(directory)
             for line in system.text(f"{directory}/{file}").splitlines()]
    listed = os.environ.get("RDMAV_DRIVERS") or os.environ.get("IBV_DRIVERS") or ""
    return ["driver", name] in lines or name in re.split("[:;]", listed)


def try_devices(wanted: list[str]) -> dict[str, int]:
    """For each of those that has a provider, the errno of opening it."""
    lib = ctypes.CDLL(SONAME, use_errno=True)
    lib.ibv_get_device_list.restype = POINTER(c_void_p)
    lib.ibv_get_device_name.restype = c_char_p
    lib.ibv_open_device.restype = c_void_p
    count = ctypes.c_int()
    devices = lib.ibv_get_device_list(ctypes.byref(count))
    results = {}
    for device in map(c_void_p, devices[:count.value] if devices else []):
        name = os.fsdecode(lib.ibv_get_device_name(device))
        if name in wanted:
            context = lib.ibv_open_device(device)
            results[name] = 0 if context else ctypes.get_errno() or -1
            if context:
                lib.ibv_close_device(c_void_p(context))
    return results
