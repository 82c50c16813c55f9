# SPDX-License-Identifier: GPL-2.0
"""The user's terminal, when it is the runner's standard input."""

import contextlib
import fcntl
import os
import termios
import tty
from collections.abc import Iterator

from . import protocol


def window() -> bytes:
    return fcntl.ioctl(0, termios.TIOCGWINSZ, bytes(protocol.WINDOW.size))


def may_read() -> bool:
    """False for a background job, which reading its terminal would stop."""
    try:
        return os.tcgetpgrp(0) == os.getpgrp()
    except OSError:
        return True


@contextlib.contextmanager
def raw() -> Iterator[None]:
    """Leave echo, editing and Ctrl-C to the terminal in the guest."""
    saved = termios.tcgetattr(0)
    tty.setraw(0, termios.TCSADRAIN)
    try:
        yield
    finally:
        termios.tcsetattr(0, termios.TCSADRAIN, saved)
