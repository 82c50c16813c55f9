# SPDX-License-Identifier: GPL-2.0
"""Process 1 of a guest: sets it up, runs the command, and relays its streams to the runner.

Every import costs an emulated CPU tenths of a second, which is why this does without subprocess.
"""

import fcntl
import os
import select
import signal
import sys
import termios
import time

from . import protocol

PORT = "/dev/virtio-port"
SETUP = "/run/softhca/setup"
COMMAND = "/run/softhca/command"


def spawn(script: str, streams: tuple[int, int, int]) -> int:
    pid = os.fork()
    if pid:
        return pid
    try:
        os.setsid()
        for number, fd in enumerate(streams):
            os.dup2(fd, number)
        if os.isatty(0):
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        # Python ignores these, and that would be inherited.
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        os.execv("/bin/sh", ["sh", script])
    finally:
        os._exit(127)


def bytes_waiting(fd: int) -> int:
    return int.from_bytes(fcntl.ioctl(fd, termios.FIONREAD, bytes(4)), sys.byteorder)


class Agent:
    def __init__(self) -> None:
        self.port = os.open(PORT, os.O_RDWR)
        self.kmsg = os.open("/dev/kmsg", os.O_RDONLY | os.O_NONBLOCK)
        os.lseek(self.kmsg, 0, os.SEEK_END)
        self.child = 0
        self.started = False
        self.outputs: dict[int, int] = {}
        self.stdin = -1
        self.unwritten = b""

        self.wakeup, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)

    def send(self, kind: int, payload: bytes = b"") -> None:
        data = protocol.encode(kind, payload)
        while data:
            data = data[os.write(self.port, data):]

    def send_log(self) -> None:
        lines = []
        while True:
            try:
                record = os.read(self.kmsg, 8192)
            except BrokenPipeError:
                lines.append(b"(older messages were overwritten)\n")
                continue
            except BlockingIOError:
                break
            prefix, _, text = record.partition(b";")
            seconds = int(prefix.split(b",")[2]) / 1e6
            lines.append(b"[%12.6f] %s\n" % (seconds, text.split(b"\n")[0]))
        self.send(protocol.LOG, b"".join(lines))

    def start(self, window: bytes) -> None:
        if window:
            self.stdin, terminal = os.openpty()
            fcntl.ioctl(terminal, termios.TIOCSWINSZ, window)
            self.outputs = {os.dup(self.stdin): protocol.STDOUT}
            streams = (terminal, terminal, terminal)
        else:
            (stdin, self.stdin), (out, stdout), (err, stderr) = os.pipe(), os.pipe(), os.pipe()
            self.outputs = {out: protocol.STDOUT, err: protocol.STDERR}
            streams = (stdin, stdout, stderr)
        self.started = True
        self.child = spawn(COMMAND, streams)
        for fd in set(streams):
            os.close(fd)
        os.set_blocking(self.stdin, False)
        self.send(protocol.WANT_STDIN)

    def close_stdin(self) -> None:
        os.close(self.stdin)
        self.stdin, self.unwritten = -1, b""

    def write_stdin(self) -> None:
        try:
            self.unwritten = self.unwritten[os.write(self.stdin, self.unwritten):]
        except BlockingIOError:
            return
        except OSError:
            self.close_stdin()
            return
        if not self.unwritten:
            self.send(protocol.WANT_STDIN)

    def relay(self, fd: int, size: int) -> None:
        try:
            data = os.read(fd, size)
        except BlockingIOError:
            return
        except OSError:  # how a terminal reports its end
            data = b""
        if data:
            self.send(self.outputs[fd], data)
        else:
            del self.outputs[fd]
            os.close(fd)

    def child_ended(self, status: int) -> None:
        if not self.started:
            with open(f"{SETUP}.log", "rb") as log:
                self.send(protocol.SETUP_FAILED if status else protocol.READY, log.read())
            return
        # All that it wrote is in the pipes by now. Their end may never come: it can leave children.
        for fd in list(self.outputs):
            if waiting := bytes_waiting(fd):
                self.relay(fd, waiting)
        self.send(protocol.EXITED, bytes([128 - status if status < 0 else status]))

    def reap(self) -> None:
        os.read(self.wakeup, 4096)
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return
            if not pid:
                return
            if pid == self.child:
                self.child = 0
                self.child_ended(os.waitstatus_to_exitcode(status))

    def handle(self, kind: int, payload: bytes) -> None:
        if kind == protocol.START:
            self.start(payload)
        elif kind == protocol.STDIN and payload:
            self.unwritten = payload
        elif kind == protocol.STDIN:
            self.close_stdin()
        elif kind == protocol.RESIZE and os.isatty(self.stdin):
            fcntl.ioctl(self.stdin, termios.TIOCSWINSZ, payload)
        elif kind == protocol.DIAGNOSE:
            # Blocked tasks, then what each CPU is running.
            for key in (b"w", b"l") if os.path.exists("/proc/sysrq-trigger") else ():
                with open("/proc/sysrq-trigger", "wb") as trigger:
                    trigger.write(key)
            time.sleep(0.2)
            self.send_log()
        elif kind == protocol.FINISH:
            # For the shared files that a program in the background still has open.
            os.sync()
            self.send_log()

    def serve(self) -> None:
        with open("/dev/null", "rb") as null, open(f"{SETUP}.log", "wb") as log:
            self.child = spawn(SETUP, (null.fileno(), log.fileno(), log.fileno()))
        decoder = protocol.Decoder()
        while True:
            readable, writable, _ = select.select([*self.outputs, self.port, self.wakeup],
                                                  [self.stdin] if self.unwritten else [], [])
            if writable:
                self.write_stdin()
            for fd in readable:
                if fd in self.outputs:
                    self.relay(fd, protocol.CHUNK)
            if self.wakeup in readable:
                self.reap()
            if self.port in readable:
                for kind, payload in decoder.feed(os.read(self.port, protocol.CHUNK)):
                    self.handle(kind, payload)
