# SPDX-License-Identifier: GPL-2.0
"""What the runner itself says. It all goes to stderr: stdout is the command's."""

import contextlib
import sys
import threading
import time
from collections.abc import Iterator

# The statuses that timeout(1) uses for the same two things.
EXIT_TIMEOUT = 124
EXIT_FAILURE = 125


class Failure(Exception):
    """The run can't go on. The message is complete, and meant for the user."""

    def __init__(self, message: str, status: int = EXIT_FAILURE) -> None:
        super().__init__(message)
        self.status = status


def say(message: str) -> None:
    print(f"softhca-vm: {message}", file=sys.stderr, flush=True)


@contextlib.contextmanager
def step(what: str, quiet_for: float = 0) -> Iterator[None]:
    """Show that a long step is alive. One that ends within quiet_for seconds says nothing."""
    done = threading.Event()
    start = time.monotonic()

    def tick() -> None:
        if quiet_for and done.wait(quiet_for):
            return
        say(f"{what}...")
        while not done.wait(20):
            say(f"{what}... {time.monotonic() - start:.0f} s")

    ticker = threading.Thread(target=tick, daemon=True)
    ticker.start()
    try:
        yield
    finally:
        done.set()
        ticker.join()
