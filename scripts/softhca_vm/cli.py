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

from . import build, qemu, tree
from .guest import NICS, Guest, Plan
from .report import EXIT_FAILURE, Failure, say
from .session import Session
from .toolbox import Toolbox

COMMAND_SECONDS = 3600
SHELL_SECONDS = 12 * 3600


def kernel_series(text: str) -> str:
    if text == "debug":
        raise argparse.ArgumentTypeError(
            f"there is no debug kernel in this version; choose {' or '.join(tree.KERNELS)}")
    return text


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
    add("--kernel", type=kernel_series, choices=tree.KERNELS, default=tree.KERNELS[-1],
        help="the guest's Linux (default: %(default)s)")
    add("--driver", choices=list(build.MODULES), default="softhca",
        help="softhca, its drop-in for rxe, or the kernel's own rxe (default: %(default)s)")
    add("--timeout", type=seconds, metavar="SECONDS",
        help=f"the time COMMAND gets (default: {COMMAND_SECONDS}; for a shell, {SHELL_SECONDS})")
    add("--memory", type=mebibytes, metavar="SIZE",
        help="each guest's memory (default: 8G, or less on a small host)")
    add("--accel", choices=list(qemu.ACCELERATORS), help="(default: kvm if it works, else tcg)")
    add("--nic", choices=list(NICS), default="virtio-net",
        help="the model of each guest's NIC (default: %(default)s)")
    add("--peer", metavar="'SHELL COMMAND'", help="run this in a second guest, linked to the first")
    add("--peer-kernel", type=kernel_series, choices=tree.KERNELS, help="(default: as --kernel)")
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


def run(args: argparse.Namespace) -> int:
    try:
        cwd = Path.cwd()
    except FileNotFoundError:
        raise Failure("the working directory has been removed") from None
    debian = tree.ensure()
    toolbox = Toolbox(debian, build.directory(debian), cwd)
    argv = args.command or ["bash"]
    if args.toolbox:
        become(toolbox, argv)

    wanted = [(debian.kernel(args.kernel), args.driver, argv)]
    if args.peer is not None:
        wanted.append((debian.kernel(args.peer_kernel or args.kernel),
                       args.peer_driver or args.driver, ["bash", "-c", args.peer]))
    overlays = [build.Builder(toolbox).overlay(kernel, driver) for kernel, driver, _ in wanted]
    if args.build_only:
        return 0

    accelerator = args.accel or qemu.choose_accelerator(toolbox, wanted[0][0])
    memory = args.memory or qemu.default_memory(len(wanted))
    wire = socket.socketpair() if args.peer is not None else None
    with contextlib.ExitStack() as cleanup:
        guests = []
        for index, (kernel, driver, command) in enumerate(wanted):
            plan = Plan(index, bool(wire), kernel, driver, accelerator, memory, command,
                        overlays[index], nic=args.nic)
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
