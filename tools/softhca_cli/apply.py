# SPDX-License-Identifier: GPL-2.0
"""softhca apply"""

import fcntl
import os

from . import declared, output, system
from .declared import Device
from .errors import Failure, UsageError

HELP = f"""\
usage: softhca apply [--check] [--file FILE] [--json] [INTERFACE...]

Add the declared devices that don't exist yet: all, or those of some interfaces.
This is run at boot, and whenever a declared interface appears. It removes nothing.

Each line of the file is NAME INTERFACE [softhca|rxe]. A # starts a comment.

  --check      change nothing: print the declarations, and name the bad lines
  --file FILE  read FILE, not {declared.FILE}
  --json       print JSON
"""
OPTIONS = ["check", "file=", "json"]

LOCK = "/run/softhca.lock"
MODULES = {"softhca": "softhca", "rxe": "rdma_rxe"}
# What the driver means by the errors that "rdma link add" prints.
REFUSALS = {
    "Address already in use": "UDP port 4791 is taken, most often by the kernel's rxe",
    "File exists": "the interface has a device already",
    "Operation not permitted": "the interface is a VLAN, so name its parent; or this is a "
                               "container that may not add devices",
    "Protocol not supported": "the interface is neither Ethernet nor loopback",
}
# What is printed of a device in each state. One that has failed gets a complaint.
STATES = {"declared": "{0.name} {0.interface} {0.kind}",
          "present": "{0.name} is on {0.interface} already",
          "waiting": "{0.name} waits for an interface called {0.interface}",
          "added": "added {0.name} on {0.interface}"}


def load_module(device: Device) -> None:
    """The kernel would load it on demand, but not say why it couldn't."""
    module = MODULES[device.kind]
    if not system.exists(f"/sys/module/{module}"):
        if device.kind == "rxe" and "softhca" not in system.run("modinfo", "-Fdepends", module)[1]:
            raise Failure("the drop-in is not installed for this kernel")
        loaded, said = system.run("modprobe", module)
        if not loaded:
            raise Failure(f"{said}; see 'softhca doctor'")
    if device.kind == "rxe" and system.stock_rxe_is_loaded():
        raise Failure("the kernel's rxe is loaded in place of the drop-in; see 'softhca doctor'")


def add(device: Device) -> str:
    """Returns its state."""
    if system.has_device(device.name):
        if not system.is_ours(device.name):
            raise Failure("another driver's device has that name")
        if (interface := system.interface_of(device.name)) != device.interface:
            raise Failure(f"it exists on {interface}; first run: rdma link del {device.name}")
        return "present"
    if not system.has_interface(device.interface):
        return "waiting"
    load_module(device)
    added, said = system.run("rdma", "link", "add", device.name, "type", device.kind,
                             "netdev", device.interface)
    if not added:
        raise Failure(next((cause for error, cause in REFUSALS.items() if error in said), said))
    return "added"


def add_all(devices: list[Device], complaints: list[str]) -> list[str]:
    """Returns their states. At boot, systemd and udev both call us: hence the lock."""
    try:
        lock = os.open(system.ROOT + LOCK, os.O_WRONLY | os.O_CREAT, 0o600)
    except PermissionError:
        raise Failure("only root can add devices; anyone can run 'softhca apply --check'") from None
    states = []
    with open(lock, "w"):
        fcntl.flock(lock, fcntl.LOCK_EX)
        for device in devices:
            try:
                states.append(add(device))
            except Failure as failure:
                states.append("failed")
                complaints.append(f"{device.place}: can't add {device.name} on "
                                  f"{device.interface}: {failure}")
    return states


def run(arguments: list[str], options: dict[str, str]) -> None:
    for word in arguments:
        if "/" in word:
            raise UsageError(f"'{word}' is not an interface; a file comes after --file")
    devices, complaints = declared.read(options.get("--file", system.ROOT + declared.FILE))
    devices = [device for device in devices if not arguments or device.interface in arguments]
    states = (["declared"] * len(devices) if "--check" in options or not devices
              else add_all(devices, complaints))
    if "--json" in options:
        output.write_json({
            "devices": [{"device": device.name, "interface": device.interface, "type": device.kind,
                         "state": state} for device, state in zip(devices, states)],
            "complaints": list(map(output.unicode, complaints))})
    else:
        output.write([output.printable(f"no device is declared for {word}") for word in arguments
                      if all(device.interface != word for device in devices)])
        output.write([STATES[state].format(device) for device, state in zip(devices, states)
                      if state in STATES])
    if complaints:
        raise Failure(*complaints)
