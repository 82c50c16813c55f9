# SPDX-License-Identifier: GPL-2.0
"""One guest: what it is given at boot, and the runner's end of its console and its agent."""

import contextlib
import os
import shlex
import socket
from dataclasses import dataclass
from pathlib import Path

from . import cache, initrd, protocol, qemu
from .toolbox import BUILD, SOURCE, Toolbox
from .tree import Kernel

PACKAGE = Path(__file__).parent
NAMES = ("guest", "peer")
BOOT_MODULES = ["virtio_pci", "virtio_blk", "virtio_console", "virtio_net", "9pnet_virtio", "9p",
                "crc32c_generic", "ext4", "configfs", "ipv6"]
# For each driver, QEMU's device, and its options.
NICS = {"virtio-net": "virtio-net-pci,rx_queue_size=1024", "e1000": "e1000"}


@dataclass(frozen=True)
class Plan:
    """Everything that tells one guest from another."""

    index: int
    has_peer: bool
    kernel: Kernel
    driver: str
    accelerator: str
    memory: int
    cpus: int
    systemd: bool
    argv: list[str]
    overlay: initrd.Files
    nic: str = "virtio-net"

    def environment(self) -> dict[str, str]:
        own, other = self.index + 1, 2 - self.index
        variables = {
            "HOSTNAME": NAMES[self.index],
            "KERNEL": self.kernel.label,
            "DRIVER": self.driver,
            "ACCEL": self.accelerator,
            "SLOWDOWN": str(self.kernel.slowdown),
            "NETDEV": "eth0",
            "ADDR4": f"192.0.2.{own}",
            "ADDR6": f"2001:db8::{own}",
        }
        if self.driver != "none":
            variables["DEVICE"] = "hca0" if self.driver == "softhca" else "rxe0"
        if self.has_peer:
            variables |= {"PEER_ADDR4": f"192.0.2.{other}", "PEER_ADDR6": f"2001:db8::{other}"}
        return {f"SOFTHCA_{name}": value for name, value in variables.items()}


def script(lines: list[str]) -> initrd.Entry:
    return initrd.regular(os.fsencode("".join(f"{line}\n" for line in lines)))


def boot_files(toolbox: Toolbox, plan: Plan, shares: list[Path]) -> initrd.Files:
    environment = toolbox.common_environment() | plan.environment()
    command, epilogue = shlex.join(plan.argv), plan.kernel.epilogue
    private = {
        "environment": script([f"export {name}={shlex.quote(value)}"
                               for name, value in environment.items()]),
        "setup": initrd.regular((PACKAGE / "setup.sh").read_bytes()),
        "command": script([". /run/softhca/environment",
                           f"cd {shlex.quote(str(toolbox.cwd))} || exit 125",
                           *([f"(exec {command})", "status=$?", *epilogue, "exit $status"]
                             if epilogue else [f"exec {command}"])]),
        **{f"softhca_vm/{name}": initrd.regular((PACKAGE / name).read_bytes())
           for name in ("__init__.py", "protocol.py", "agent.py")},
    }
    overlay = plan.overlay | {f"/run/softhca/{name}": entry for name, entry in private.items()}
    if plan.systemd:
        overlay["/run/systemd/system/softhca-agent.service"] = initrd.regular(
            (PACKAGE / "agent.service").read_bytes())
        # No tidying of /tmp, where a directory of the host may be mounted.
        overlay["/run/tmpfiles.d/tmp.conf"] = initrd.regular(b"")
    modules = [*BOOT_MODULES, plan.nic, *(["overlay"] if toolbox.layer else [])]
    mounts = [shlex.join(["share", f"share{n}", str(path)]) for n, path in enumerate(shares)]
    mounts.append(f"mkdir -p $root{SOURCE}")
    mounts.append(f"mount --bind $root{shlex.quote(str(cache.CHECKOUT))} $root{SOURCE}")
    return {
        **initrd.busybox(toolbox.tree),
        **initrd.stock_modules(toolbox.path(plan.kernel.stock), modules),
        **{f"/overlay{path}": entry for path, entry in overlay.items()},
        "/init": initrd.program((PACKAGE / "init.sh").read_bytes()),
        "/settings": script([f"layered={'yes' * bool(toolbox.layer)}",
                             f"systemd={'yes' * plan.systemd}"]),
        "/shares": script(mounts),
    }


def devices(toolbox: Toolbox, plan: Plan, shares: list[Path], port: int,
            wire: int | None) -> list[str]:
    nic = f"{NICS[plan.nic]},mac=52:54:00:00:00:0{plan.index + 1},romfile="
    options = [
        "-chardev", f"socket,id=agent,fd={port}",
        "-device", "virtio-serial-pci,max_ports=2",
        "-device", "virtserialport,chardev=agent,nr=1",
    ]
    for n, disk in enumerate(toolbox.disks):
        options += ["-drive", f"file={disk},format=raw,if=none,id=disk{n},snapshot=on,"
                              "file.locking=off",
                    "-device", f"virtio-blk-pci,drive=disk{n}"]
    # The NIC leads to the other guest, or nowhere: with no back end, it drops what it is given.
    if wire is None:
        options += ["-device", nic]
    else:
        options += ["-netdev", f"stream,id=wire,addr.type=fd,addr.str={wire}",
                    "-device", f"{nic},netdev=wire"]
    for n, path in enumerate(shares):
        options += ["-fsdev", f"local,id=share{n},path={qemu.escape(path)},security_model=none,"
                              "multidevs=remap",
                    "-device", f"virtio-9p-pci,fsdev=share{n},mount_tag=share{n}"]
    return options


class Guest:
    def __init__(self, toolbox: Toolbox, plan: Plan, wire: socket.socket | None) -> None:
        self.name = NAMES[plan.index]
        self.ready = False
        self.status: int | None = None
        self.alive = True
        self.console_text = ""
        self.log: str | None = None
        self.decoder = protocol.Decoder()

        shares = [*toolbox.shared, BUILD]
        self.port, theirs = socket.socketpair()
        with theirs:
            link = wire.fileno() if wire else None
            self.qemu = qemu.start(
                toolbox, plan.kernel, plan.accelerator, plan.memory, plan.cpus,
                boot_files(toolbox, plan, shares),
                devices(toolbox, plan, shares, theirs.fileno(), link),
                [end.fileno() for end in (theirs, wire) if end])
        assert self.qemu.stdout
        self.console = self.qemu.stdout

    def send(self, kind: int, payload: bytes = b"") -> None:
        # If QEMU has gone, the end of its console says so.
        with contextlib.suppress(ConnectionError):
            self.port.sendall(protocol.encode(kind, payload))

    def receive(self) -> list[tuple[int, bytes]]:
        try:
            return self.decoder.feed(self.port.recv(4 * protocol.CHUNK))
        except ConnectionError:
            return []

    def read_console(self) -> str:
        """Take in more of the console, and return the lines that this completes."""
        data = os.read(self.console.fileno(), protocol.CHUNK)
        self.alive = bool(data)
        start = self.console_text.rfind("\n") + 1
        self.console_text += data.decode(errors="replace").replace("\r", "")
        return self.console_text[start:self.console_text.rfind("\n") + 1]

    def stop(self) -> None:
        self.qemu.kill()
        self.qemu.wait()
