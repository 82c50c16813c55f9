# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""What is printed. Tenants name their own processes and cgroups, so no name is trusted."""

import os
import sys

STDOUT = 1


def printable(text: str) -> str:
    """Escape in octal, as the kernel does, whatever a terminal might act on."""
    if text.isprintable() and "\\" not in text:
        return text
    return "".join(char if char.isprintable() and char != "\\"
                   else "".join(f"\\{byte:03o}" for byte in os.fsencode(char)) for char in text)


def unicode(name: str) -> str:
    """A name for JSON, whose stricter parsers refuse what isn't Unicode."""
    return os.fsencode(name).decode(errors="replace")


def table(rows: list[list[str]]) -> list[str]:
    """The first and last columns are names, and align left. Those between are numbers."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells)]
    return ["  ".join([first.ljust(widths[0]), *map(str.rjust, numbers, widths[1:]), last])
            for first, *numbers, last in cells]


def note(message: str) -> None:
    print(f"softhca: {printable(message)}", file=sys.stderr, flush=True)


def send_bytes(fd: int, data: bytes) -> None:
    while data:
        data = data[os.write(fd, data):]


def send(text: str) -> None:
    # Not through sys.stdout, which would try a failed write again at exit, and complain.
    send_bytes(STDOUT, os.fsencode(text))


def write(lines: list[str]) -> None:
    send("".join(f"{line}\n" for line in lines))


def write_json(value: object) -> None:
    import json
    write([json.dumps(value)])


def redraw(lines: list[str]) -> None:
    """Replace what a terminal shows. Anywhere else, add a paragraph."""
    if not os.isatty(STDOUT):
        write([*lines, ""])
        return
    # One line is the cursor's. A terminal that doesn't know its size says 0.
    room = os.get_terminal_size(STDOUT).lines - 1
    if 1 < room < len(lines):
        lines = [*lines[:room - 1], f"({len(lines) - room + 1} more lines)"]
    send("\033[H\033[J")
    write(lines)
