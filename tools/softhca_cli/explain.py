# SPDX-License-Identifier: GPL-2.0
"""softhca explain"""

import time

from . import driver, explanations, output
from .errors import UsageError
from .explanations import Explanation

HELP = """\
usage: softhca explain [DEVICE] [--follow] [--json]

List the recent errors, oldest first, each with its process, QP, request and cause:
error completions, asynchronous errors, refused calls, dropped packets and the
reports of strict mode. A user sees only their own, and root sees all.

  -f, --follow  go on to print new errors as they happen
  --json        print JSON; with --follow, a line whenever there is news
"""
OPTIONS = ["follow", "json"]
SHORT = {"-f": "--follow"}

POLL_SECONDS = 0.1


def as_text(error: Explanation) -> str:
    seconds, nanoseconds = divmod(error.time_ns, 10 ** 9)
    clock = time.strftime("%b %d %H:%M:%S", time.localtime(seconds))
    return f"{clock}.{nanoseconds // 10 ** 6:03} {error}"


def report(errors: list[Explanation], options: dict[str, str]) -> None:
    if "--json" in options:
        output.write_json({"errors": [
            {key: output.unicode(value) if isinstance(value, str) else value
             for key, value in vars(error).items()} for error in errors]})
    else:
        output.write(list(map(as_text, errors)))


def follow(device: str | None, options: dict[str, str]) -> None:
    with driver.open_rows("explain") as file:
        rows = driver.rows_of(file.read())
        driver.devices(rows, device)
        while True:
            if errors := explanations.of_device(rows, device):
                report(errors, options)
            time.sleep(POLL_SECONDS)
            rows = driver.rows_of(file.read())


def run(arguments: list[str], options: dict[str, str]) -> None:
    if len(arguments) > 1:
        raise UsageError(f"'{arguments[1]}' is one argument too many; see 'softhca explain --help'")
    device = arguments[0] if arguments else None
    if "--follow" in options:
        follow(device, options)
    elif (errors := explanations.recent(device)) or "--json" in options:
        report(errors, options)
    else:
        output.note("no recent errors")
