# SPDX-License-Identifier: GPL-2.0
"""The command line: finds the subcommand, and turns failures into a line and a status."""

import getopt
import sys

from . import output
from .errors import Failure, UsageError

# Each is a module of that name, with HELP, getopt's long OPTIONS, and run(arguments, options).
COMMANDS = {
    "apply": "add the devices that are declared in /etc/softhca/devices.conf",
    "doctor": "say why a device isn't usable",
    "limit": "show or set a cgroup's limit on pinned memory",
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
    try:
        pairs, arguments = getopt.gnu_getopt(words[1:], "h", ["help", *command.OPTIONS])
    except getopt.GetoptError as error:
        raise UsageError(f"{error}; see 'softhca {name} --help'") from None
    options = dict(pairs)
    if "-h" in options or "--help" in options:
        output.write(command.HELP.splitlines())
    else:
        command.run(arguments, options)


def complain(message: str) -> None:
    print(f"softhca: {output.printable(message)}", file=sys.stderr, flush=True)


def main(words: list[str]) -> int:
    try:
        dispatch(words)
    except Failure as failure:
        for line in failure.args:
            complain(line)
        return failure.status
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    except BrokenPipeError:
        return EXIT_PIPE_CLOSED
    except OSError as error:
        complain(": ".join(filter(None, (error.filename, error.strerror))))
        return Failure.status
    return 0
