# SPDX-License-Identifier: GPL-2.0
"""A run, from boot to exit status: relays the guests' streams, and watches their kernels."""

import contextlib
import os
import select
import signal
import sys
import time
from collections.abc import Callable

from . import protocol, terminal
from .guest import Guest
from .kernel_log import find_trouble
from .process import write_all
from .report import EXIT_TIMEOUT, Failure, step

BOOT_SECONDS = 300
# How long a guest gets to hand over its log.
LOG_SECONDS = 15
# How long the kernel gets to finish a report, and the command to notice that its peer failed.
GRACE_SECONDS = 2


class Session:
    def __init__(self, guests: list[Guest], timeout: float, interactive: bool) -> None:
        self.guests = guests
        self.main = guests[0]
        self.timeout = timeout
        self.interactive = interactive
        self.wants_stdin = False
        self.resized = False
        self.peer_line = b""
        self.failure: Failure | None = None

    def fail(self, failure: Failure) -> None:
        self.failure = self.failure or failure

    def watch(self, guest: Guest, log: str) -> None:
        if line := find_trouble(log):
            self.fail(Failure(f"the {guest.name}'s kernel reported trouble: {line}"))

    def show_peer_output(self, data: bytes) -> None:
        *lines, self.peer_line = (self.peer_line + data).split(b"\n")
        write_all(2, b"".join(b"peer: %s\n" % line for line in lines))

    def handle(self, guest: Guest, kind: int, payload: bytes) -> None:
        if kind == protocol.READY:
            guest.ready = True
        elif kind == protocol.SETUP_FAILED:
            reason = payload.decode(errors="replace").rstrip()
            self.fail(Failure(f"the {guest.name}'s device could not be set up:\n{reason}"))
        elif kind == protocol.EXITED:
            guest.status = payload[0]
        elif kind == protocol.LOG:
            guest.log = payload.decode(errors="replace")
            self.watch(guest, guest.log)
        elif kind == protocol.WANT_STDIN and guest is self.main:
            self.wants_stdin = True
        elif kind == protocol.WANT_STDIN:
            guest.send(protocol.STDIN)
        elif guest is self.main:
            write_all(1 if kind == protocol.STDOUT else 2, payload)
        else:
            self.show_peer_output(payload)

    def forward_stdin(self) -> None:
        try:
            data = os.read(0, protocol.CHUNK)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        self.wants_stdin = False
        self.main.send(protocol.STDIN, data)

    def poll(self, seconds: float) -> None:
        guests = [guest for guest in self.guests if guest.alive]
        fds = [fd for guest in guests for fd in (guest.port.fileno(), guest.console.fileno())]
        if self.wants_stdin and terminal.may_read():
            fds.append(0)
        readable = select.select(fds, [], [], seconds)[0]
        if 0 in readable:
            self.forward_stdin()
        if self.resized:
            self.resized = False
            self.main.send(protocol.RESIZE, terminal.window())
        for guest in guests:
            if guest.port.fileno() in readable:
                for kind, payload in guest.receive():
                    self.handle(guest, kind, payload)
            if guest.console.fileno() in readable:
                self.watch(guest, guest.read_console())
                if not guest.alive:
                    self.fail(Failure(f"the {guest.name} stopped before the run was over"))

    def wait(self, done: Callable[[], bool], seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while not done():
            left = deadline - time.monotonic()
            if left <= 0:
                return False
            self.poll(min(left, 0.25))
        return True

    def boot(self) -> None:
        with step("booting", quiet_for=30):
            if not self.wait(lambda: bool(self.failure) or all(g.ready for g in self.guests),
                             BOOT_SECONDS):
                self.fail(Failure(f"not booted after {BOOT_SECONDS} s", EXIT_TIMEOUT))

    def commands_ended(self) -> bool:
        if self.failure or any(guest.status for guest in self.guests):
            return True
        return all(g.status == 0 for g in ([self.main] if self.interactive else self.guests))

    def run_commands(self) -> None:
        on_terminal = self.interactive and os.isatty(0) and os.isatty(1)
        for guest in self.guests:
            window = terminal.window() if on_terminal and guest is self.main else b""
            guest.send(protocol.START, window)
        with terminal.raw() if on_terminal else contextlib.nullcontext():
            if on_terminal:
                signal.signal(signal.SIGWINCH, lambda *_: setattr(self, "resized", True))
            if not self.wait(self.commands_ended, self.timeout):
                self.fail(self.timed_out())
        self.wants_stdin = False

    def timed_out(self) -> Failure:
        return Failure(f"timed out after {self.timeout:g} s", EXIT_TIMEOUT)

    def collect_logs(self) -> None:
        """Fetch each log whole: the console lacks the milder messages, and may lag."""
        stuck = self.failure is not None and self.failure.status == EXIT_TIMEOUT
        if not stuck:
            self.wait(lambda: not self.failure and self.main.status is not None, GRACE_SECONDS)
        for guest in self.guests:
            guest.send(protocol.DIAGNOSE if stuck else protocol.FINISH)
        if not self.wait(lambda: all(g.log is not None or not g.alive for g in self.guests),
                         LOG_SECONDS):
            self.fail(Failure("a guest stopped answering"))

    def print_logs(self) -> None:
        for guest in self.guests:
            log = guest.log
            if log is None or (find_trouble(guest.console_text) and not find_trouble(log)):
                log = guest.console_text
            print(f"---- the {guest.name}'s kernel log ----\n{log.rstrip()}\n----", file=sys.stderr)

    def run(self) -> int:
        self.boot()
        if not self.failure:
            # A reader that has stopped can block us in write(), where wait() sees no deadline.
            def give_up(*_: object) -> None:
                raise self.timed_out()

            signal.signal(signal.SIGALRM, give_up)
            signal.setitimer(signal.ITIMER_REAL, self.timeout + 2 * LOG_SECONDS)
            self.run_commands()
        self.collect_logs()
        signal.setitimer(signal.ITIMER_REAL, 0)
        if self.peer_line:
            self.show_peer_output(b"\n")
        if self.failure:
            self.print_logs()
            raise self.failure
        return next((guest.status for guest in self.guests if guest.status), 0)
