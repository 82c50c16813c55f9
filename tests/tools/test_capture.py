# SPDX-License-Identifier: GPL-2.0
"""softhca capture, with a pipe for the driver."""

import json
import os
import shutil
import signal
import struct
from unittest import mock

import machine
from softhca_cli import driver, output, pcap


def stream(order, *lengths):
    return struct.pack(f"{order}I20x", 0xA1B23C4D) + b"".join(
        struct.pack(f"{order}8xII", length, length) + b"p" * length for length in lengths)


class Capture(machine.Case):
    def setUp(self):
        super().setUp()
        self.file = self.home / "out.pcap"

    def driver_gives(self, data, then_goes=False):
        reader, writer = os.pipe2(os.O_NONBLOCK)
        self.addCleanup(os.close, reader)
        os.write(writer, data)
        if then_goes:
            os.close(writer)
        else:
            self.addCleanup(os.close, writer)
        self.enterContext(mock.patch.object(driver, "open_capture", return_value=reader))

    def test_a_stream_is_cut_only_between_records(self):
        for order in "<>":
            cutter, whole = pcap.Cutter(2), b""
            for byte in stream(order, 300, 0, 5):
                whole += cutter.feed(bytes([byte]))
                self.assertIn(len(whole), (0, 24, 340, 356))
            self.assertEqual(whole, stream(order, 300, 0))

    def test_ways_to_end(self):
        for words, goes, lengths in ((["-c", "1"], False, [60]), ([], True, [60, 70]),
                                     (["--duration=0.01"], False, [60, 70])):
            self.driver_gives(stream("<", 60, 70, 80)[:-1], goes)
            status, out, err = self.softhca("capture", "hca0", self.file, "--json", *words)
            self.assertEqual((status, json.loads(out)), (0, {
                "device": "hca0", "file": str(self.file), "packets": len(lengths), "missed": 0}))
            self.assertTrue(err.startswith("softhca: listening on hca0\n"), err)
            self.assertEqual(self.file.read_bytes(), stream("<", *lengths))
        self.assertEqual(self.file.stat().st_mode & 0o777, 0o600)

    def test_a_signal_drains(self):
        shutil.rmtree(self.home / "sys/hca1")
        for number in (signal.SIGINT, signal.SIGTERM):
            self.driver_gives(stream("<", 60, 70))
            with (open(self.file, "wb") as file, mock.patch.object(machine.capture, "CHUNK", 7),
                  mock.patch.object(output, "note", lambda line: line.startswith("listening")
                                    and signal.raise_signal(number))):
                self.succeeds("capture", "-w", "-", stdout=file.fileno())
            self.assertEqual(self.file.read_bytes(), stream("<", 60, 70))

    def test_refusals_leave_the_file(self):
        self.file.write_text("earlier")
        for status, cause, *words in (
                (2, "hca0, hca1", "-w", self.file), (2, "too many", "hca0", "a", "-w", self.file),
                (2, "positive", "hca0", self.file, "-c0"), (2, "-w FILE", "hca0", "--json"),
                (2, "seconds", "hca0", self.file, "--duration=x"),
                (1, "too old", "hca0", self.file)):
            self.fails(status, cause, "capture", *words)
        self.assertEqual(self.file.read_text(), "earlier")

    def test_not_to_a_terminal(self):
        master, terminal = os.openpty()
        for fd in (master, terminal):
            self.addCleanup(os.close, fd)
        self.driver_gives(stream("<", 60), then_goes=True)
        self.fails(2, "not for a terminal", "capture", "hca0", stdout=terminal)
        self.fails(2, "not for a terminal", "capture", "hca0", os.ttyname(terminal))
