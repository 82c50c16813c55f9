# SPDX-License-Identifier: GPL-2.0
"""softhca capture"""

import os
import select
import signal
import time

from . import driver, output, pcap, values
from .errors import Failure, UsageError

HELP = """\
usage: softhca capture [DEVICE] [-w FILE] [-c COUNT] [--duration SECONDS] [--json]
       softhca capture DEVICE FILE

Write a device's packets as a pcap file, which tshark and Wireshark decode as
RoCEv2. Traffic within the host is included. It ends on SIGINT or SIGTERM, and
leaves a whole file. Only root may. DEVICE can be left out if there is only one.

  -w, --write FILE    write to FILE; - is standard output, the default
  -c, --count COUNT   stop after COUNT packets
  --duration SECONDS  stop after that long
  --json              at the end, print the numbers of packets as JSON; needs a FILE

example: softhca capture hca0 | tshark -r -
"""
OPTIONS = ["write=", "count=", "duration=", "json"]
SHORT = {"-w": "--write", "-c": "--count"}

CHUNK = 1 << 20
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def only_device() -> str:
    names = driver.devices([], None)
    if not names:
        raise Failure("there is no softhca device")
    if len(names) > 1:
        raise UsageError(f"name a device: {', '.join(names)}")
    return names[0]


def watch_signals() -> int:
    """A descriptor that the first signal makes readable. A second ends even a blocked write."""
    def disarm(number: int, frame: object) -> None:
        for each in STOP_SIGNALS:
            signal.signal(each, signal.SIG_DFL)

    reader, writer = os.pipe2(os.O_NONBLOCK)
    signal.set_wakeup_fd(writer)
    for each in STOP_SIGNALS:
        signal.signal(each, disarm)
    return reader


def copy(source: int, target: int, cutter: pcap.Cutter, stop: int, seconds: float | None) -> None:
    deadline = time.monotonic() + (seconds or 0)
    # Once it is time to stop, what the driver holds is taken, but traffic can't keep us.
    allowance = driver.CAPTURE_BUFFER
    while not cutter.is_full and allowance > 0:
        wait = None if seconds is None else max(0, deadline - time.monotonic())
        stopping = stop in select.select([source, stop], [], [], wait)[0] or wait == 0
        try:
            data = os.read(source, CHUNK)
        except BlockingIOError:
            if stopping:
                return
            continue
        if not data:
            output.note("the device has gone")
            return
        output.send_bytes(target, cutter.feed(data))
        allowance -= len(data) * stopping


def refuse_terminal(fd: int) -> None:
    if os.isatty(fd):
        raise UsageError("a capture is not for a terminal: add -w FILE, or pipe it to tshark -r -")


def run(arguments: list[str], options: dict[str, str]) -> None:
    if extra := arguments[1 if "--write" in options else 2:]:
        raise UsageError(f"'{extra[0]}' is one argument too many; see 'softhca capture --help'")
    path = arguments[1] if arguments[1:] else options.get("--write", "-")
    cutter = pcap.Cutter(values.count_option(options["--count"]) if "--count" in options
                         else float("inf"))
    seconds = (values.seconds_option("--duration", options["--duration"])
               if "--duration" in options else None)
    if path == "-":
        if "--json" in options:
            raise UsageError("--json needs standard output for itself: add -w FILE")
        refuse_terminal(output.STDOUT)
    device = arguments[0] if arguments else only_device()

    missed_before = driver.capture_missed(device)
    # First, so that a refusal leaves an earlier file as it is.
    source = driver.open_capture(device)
    # Packets hold other users' data.
    target = (output.STDOUT if path == "-"
              else os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOCTTY, 0o600))
    refuse_terminal(target)
    stop = watch_signals()
    output.note(f"listening on {device}")
    copy(source, target, cutter, stop, seconds)
    os.close(source)

    missed = max(0, driver.capture_missed(device) - missed_before)
    output.note(f"{cutter.packets} packet{'s' * (cutter.packets != 1)} captured, {missed} missed")
    if "--json" in options:
        output.write_json({"device": output.unicode(device), "file": output.unicode(path),
                           "packets": cutter.packets, "missed": missed})
