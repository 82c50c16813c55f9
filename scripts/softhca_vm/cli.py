# SPDX-License-Identifier: GPL-2.0
"""The command line."""

import argparse
import contextlib
import os
import re
import signal
import socket
import sys
from pathlib import Path
from typing import NoReturn

from . import build, debug_kernel, layer, own_kernel, qemu, tree
from .guest import NICS, Guest, Plan
from .report import EXIT_FAILURE, Failure, say
from .session import Session
from .toolbox import Toolbox

COMMAND_SECONDS = 3600
SHELL_SECONDS = 12 * 3600
# More would need an IOMMU in the guest.
MOST_CPUS = 255
NAMED_KERNELS = [*tree.KERNELS, debug_kernel.NAME]


def kernel_choice(text: str) -> str | Path:
    """One that we know by name, or a build directory."""
    choices = f"choose one of {', '.join(NAMED_KERNELS)}, or name a kernel's build directory"
    if text in NAMED_KERNELS:
        return text
    if not os.path.isdir(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a kernel; {choices}")
    return Path(text).resolve()


def existing_file(text: str) -> Path:
    if not os.path.isfile(text):
        raise argparse.ArgumentTypeError(f"there is no file {text!r}")
    return Path(text).resolve()


def packages(text: str) -> list[str]:
    """Names, and the absolute names of .deb files."""
    is_one_file = layer.is_file(text) and os.path.isfile(text)
    words = [text] if is_one_file else text.replace(",", " ").split()
    for word in words:
        if layer.is_file(word):
            existing_file(word)
        elif not re.fullmatch(r"[a-z0-9][a-z0-9+.-]*[a-z0-9+]([=/][\w.+~:-]+)?", word):
            raise argparse.ArgumentTypeError(f"{word!r} is neither a package nor a .deb file")
    return [os.path.abspath(word) if layer.is_file(word) else word for word in words]


def cpu_count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,3}", text) or not 1 <= int(text) <= MOST_CPUS:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 1 to {MOST_CPUS}")
    return int(text)


def seconds(text: str) -> float:
    if not re.fullmatch(r"\d{1,8}(\.\d+)?", text) or not float(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive number of seconds")
    return float(text)


def mebibytes(text: str) -> int:
    match = re.fullmatch(r"(\d+)([MG]?)", text.upper())
    size = int(match[1]) * (1024 if match[2] == "G" else 1) if match else 0
    if size < 512:
        raise argparse.ArgumentTypeError(f"{text!r} is not a size of 512M or more, such as 4G")
    return size


def parse(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="softhca-vm", usage="%(prog)s [OPTION...] [-- COMMAND ARG...]", allow_abbrev=False,
        description="Build what is out of date, boot a Debian 13 guest with an RDMA device, and "
                    "run COMMAND in it as root, in this directory. With no COMMAND, give a shell.",
        epilog="The exit status is COMMAND's; or 124 after a timeout; or 125 if the guest's "
               "kernel reported trouble or the runner failed. See Documentation/guest.md.")
    add = parser.add_argument
    kernels = "|".join([*NAMED_KERNELS, "DIR"])
    add("--kernel", type=kernel_choice, metavar=kernels, default=tree.KERNELS[-1],
        help="the guest's Linux: Debian's, one with KASAN and lockdep, or your own build "
             "(default: %(default)s)")
    add("--driver", choices=list(build.MODULES), default="softhca",
        help="softhca, its drop-in for rxe, the kernel's own rxe, or no device and nothing "
             "of this checkout (default: %(default)s)")
    add("--timeout", type=seconds, metavar="SECONDS",
        help=f"the time COMMAND gets (default: {COMMAND_SECONDS}; for a shell, {SHELL_SECONDS})")
    add("--memory", type=mebibytes, metavar="SIZE",
        help="each guest's memory (default: 8G, or less on a small host)")
    add("--cpus", type=cpu_count, default=2, metavar="N",
        help="each guest's CPUs (default: %(default)s)")
    add("--packages", type=packages, action="extend", default=[], metavar="LIST",
        help="install these Debian packages or .deb files, in a cached layer; may repeat")
    add("--prepare", type=existing_file, metavar="SCRIPT",
        help="after that, run this bash script as root, with the network, into the same layer")
    add("--systemd", action="store_true", help="boot with systemd and udev, before COMMAND")
    add("--accel", choices=list(qemu.ACCELERATORS), help="(default: kvm if it works, else tcg)")
    add("--nic", choices=list(NICS), default="virtio-net",
        help="the model of each guest's NIC (default: %(default)s)")
    add("--peer", metavar="'SHELL COMMAND'", help="run this in a second guest, linked to the first")
    add("--peer-kernel", type=kernel_choice, metavar=kernels, help="(default: as --kernel)")
    add("--peer-driver", choices=list(build.MODULES), help="(default: as --driver)")
    add("--toolbox", action="store_true",
        help="boot nothing: run COMMAND on the host, among the guest's compilers and linters")
    add("--build-only", action="store_true", help="build what is out of date, and stop")

    split = words.index("--") if "--" in words else len(words)
    args, unknown = parser.parse_known_args(words[:split])
    args.command = words[split + 1:]
    if unknown:
        parser.error(f"{unknown[0]!r} is not an option; a command goes after --")
    if args.peer is None and (args.peer_kernel or args.peer_driver):
        parser.error("--peer-kernel and --peer-driver need --peer")
    if args.toolbox and (args.peer is not None or args.build_only or args.timeout):
        parser.error("--toolbox doesn't go with --peer, --build-only or --timeout")
    if args.build_only and args.command:
        parser.error("--build-only runs no command")
    return args


def become(toolbox: Toolbox, argv: list[str]) -> NoReturn:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    command = toolbox.command(argv, toolbox.cwd)
    os.execve(command[0], command, toolbox.environment())


def find_kernel(debian: tree.Tree, choice: str | Path, driver: str,
                args: argparse.Namespace) -> tree.Kernel:
    if choice == debug_kernel.NAME:
        return debug_kernel.ensure(debian)
    if isinstance(choice, str):
        return debian.kernel(choice)
    kernel = own_kernel.load(choice)
    own_kernel.check(kernel, driver, ["OVERLAY_FS"] * bool(args.packages or args.prepare)
                     + ["SMP"] * (args.cpus > 1) + ["E1000"] * (args.nic == "e1000"))
    return kernel


def run(args: argparse.Namespace) -> int:
    try:
        cwd = Path.cwd()
    except FileNotFoundError:
        raise Failure("the working directory has been removed") from None
    debian = tree.ensure()
    argv = args.command or ["bash"]
    asked = [(args.kernel, args.driver, argv)]
    if args.peer is not None:
        asked.append((args.peer_kernel or args.kernel, args.peer_driver or args.driver,
                      ["bash", "-c", args.peer]))
    wanted = [(find_kernel(debian, choice, driver, args), driver, command)
              for choice, driver, command in asked]
    toolbox = Toolbox(debian, build.directory(debian), cwd,
                      layer.ensure(debian, args.packages, args.prepare, cwd),
                      [path for kernel, _, _ in wanted for path in kernel.host_directories])
    if args.toolbox:
        become(toolbox, argv)

    overlays = [build.Builder(toolbox).overlay(kernel, driver) for kernel, driver, _ in wanted]
    if args.build_only:
        return 0

    accelerator = args.accel or qemu.choose_accelerator(toolbox, debian.kernel(tree.KERNELS[-1]))
    memory = args.memory or qemu.default_memory(len(wanted))
    wire = socket.socketpair() if args.peer is not None else None
    with contextlib.ExitStack() as cleanup:
        guests = []
        for index, (kernel, driver, command) in enumerate(wanted):
            plan = Plan(index, bool(wire), kernel, driver, accelerator, memory, args.cpus,
                        args.systemd, command, overlays[index], nic=args.nic)
            guests.append(Guest(toolbox, plan, wire[index] if wire else None))
            cleanup.callback(guests[-1].stop)
        timeout = args.timeout or (COMMAND_SECONDS if args.command else SHELL_SECONDS)
        return Session(guests, timeout, interactive=not args.command).run()


def main() -> int:
    # If one of the three were closed, the next file that we opened would be taken for it.
    while (fd := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(fd, True)
    os.close(fd)
    args = parse(sys.argv[1:])
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda caught, _: sys.exit(128 + caught))
    try:
        return run(args)
    except Failure as failure:
        say(str(failure))
        return failure.status
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    except OSError as error:
        say(str(error))
        return EXIT_FAILURE
