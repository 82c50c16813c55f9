# SPDX-License-Identifier: GPL-2.0
"""Shell commands that run in the background, in this guest or in its peer."""

import contextlib
import os
import re
import select
import signal
import socket
import socketserver
import subprocess
import time

PEER_PORT = 7000
PATIENCE = 120
# Every wait for something that must come is so many times as long as its caller says.
SLOWDOWN = int(os.environ.get("SOFTHCA_SLOWDOWN", 1))
# A QP's ACK timeout of a second, times the next power of two from SLOWDOWN up.
LONG_ACK_TIMEOUT = 18 + (SLOWDOWN - 1).bit_length()
STATUS = re.compile(r"\n@status (\d+)\n")


def start_shell(command, output):
    """The status travels with the output, so that a job on the peer needs no more than that."""
    script = f'({command}\n); printf "\\n@status %d\\n" $?'
    return subprocess.Popen(["sh", "-c", script], stdin=subprocess.DEVNULL, stdout=output,
                            stderr=output, process_group=0)


def kill_shell(shell):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(shell.pid, signal.SIGKILL)
    shell.wait()


class Job:
    def __init__(self, command, peer=None):
        self.command = command
        self.text = ""
        self.shell = None
        if peer:
            self.stream = socket.create_connection((peer, PEER_PORT), PATIENCE)
            self.stream.sendall(command.encode() + b"\0")
        else:
            self.stream, theirs = socket.socketpair()
            with theirs:
                self.shell = start_shell(command, theirs)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    def __str__(self):
        return f"$ {self.command}\n{self.text}"

    def kill(self):
        if self.shell:
            kill_shell(self.shell)
            self.shell = None
        self.stream.close()

    def read(self, seconds):
        """Take in more output. False if there is none in that time."""
        if not select.select([self.stream], [], [], max(seconds, 0))[0]:
            return False
        data = self.stream.recv(65536)
        self.text += data.decode(errors="replace")
        return bool(data)

    @property
    def status(self):
        """None while it runs."""
        while self.read(0):
            pass
        match = STATUS.search(self.text)
        return int(match[1]) if match else None

    def expect(self, pattern, seconds=PATIENCE):
        seconds *= SLOWDOWN
        deadline = time.monotonic() + seconds
        while not re.search(pattern, self.text):
            if STATUS.search(self.text):
                raise AssertionError(f"ended without printing {pattern!r}:\n{self}")
            if not self.read(deadline - time.monotonic()):
                raise AssertionError(f"still running after {seconds} s:\n{self}")

    def finish(self, seconds=PATIENCE):
        """Wait for it to succeed, and return its output."""
        self.expect(STATUS, seconds)
        if self.status:
            raise AssertionError(f"failed:\n{self}")
        return STATUS.split(self.text)[0]


class PeerHandler(socketserver.BaseRequestHandler):
    def handle(self):
        command = b""
        while not command.endswith(b"\0"):
            data = self.request.recv(65536)
            if not data:
                return
            command += data
        self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        shell = start_shell(command[:-1].decode(), self.request)
        # The other side hangs up when it has no more use for the job.
        with contextlib.suppress(ConnectionError):
            self.request.recv(1)
        kill_shell(shell)


def serve():
    """On the peer: run the other guest's jobs, in the background, until the run ends."""
    server = socketserver.ThreadingTCPServer((os.environ["SOFTHCA_ADDR4"], PEER_PORT), PeerHandler)
    if not os.fork():
        server.serve_forever()
