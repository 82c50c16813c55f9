# SPDX-License-Identifier: GPL-2.0
"""The command line: finds the subcommand, and turns failures into a line and a status."""

import getopt

from . import output
from .errors import Failure, UsageError

# Each is a module of that name, with HELP, getopt's long OPTIONS, and run(arguments, options).
# It may have SHORT, which maps short options to long ones.
COMMANDS = {
    "apply": "add the devices that are declared in /etc/softhca/devices.conf",
    "capture": "write a device's packets as a pcap file",
    "doctor": "say why a device isn't usable",
    "explain": "list recent errors, each with its cause",
    "fault": "make packets, requests, queues or the device fail",
    "limit": "show or set a cgroup's limit on pinned memory",
    "strict": "be as awkward as hardware may be, or lower the device's limits",
    "top": "show objects, pinned memory, traffic and errors by cgroup and process",
}

EXIT_INTERRUPTED = 130
EXIT_PIPE_CLOSED = 141


def overview() -> list[str]:
    return ["usage: softhca COMMAND [ARGUMENT...]", "", "Administer softhca RDMA devices.", "",
            *output.table([[f"  {name}", summary] for name, summary in COMMANDS.items()]), "",
            "See 'softhca COMMAND --help', or softhca(8)."]


def dispatch(words: list[str]) -> None:
    if not words:
        raise UsageError(f"name a command ({', '.join(COMMANDS)}); see 'softhca --help'")
    name = words[0]
    if name in ("-h", "--help", "help"):
        output.write(overview())
        return
    if name not in COMMANDS:
        raise UsageError(f"'{name}' is not a command; see 'softhca --help'")

    command = __import__(f"{__package__}.{name}", fromlist=["run"])
    short: dict[str, str] = getattr(command, "SHORT", {})
    letters = "".join(flag[1] + ":" * (f"{long[2:]}=" in command.OPTIONS)
                      for flag, long in short.items())
    try:
        pairs, arguments = getopt.gnu_getopt(words[1:], f"h{letters}", ["help", *command.OPTIONS])
    except getopt.GetoptError as error:
        raise UsageError(f"{error}; see 'softhca {name} --help'") from None
    options = {short.get(flag, flag): value for flag, value in pairs}
    if "-h" in options or "--help" in options:
        output.write(command.HELP.splitlines())
    else:
        command.run(arguments, options)


def main(words: list[str]) -> int:
    try:
        dispatch(words)
    except Failure as failure:
        for line in failure.args:
            output.note(line)
        return failure.status
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    except BrokenPipeError:
        return EXIT_PIPE_CLOSED
    except OSError as error:
        output.note(": ".join(filter(None, (error.filename, error.strerror))))
        return Failure.status
    return 0
