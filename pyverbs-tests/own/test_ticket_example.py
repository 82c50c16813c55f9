# SPDX-License-Identifier: GPL-2.0
"""The example of requests and replies, built as its first lines say."""

import tempfile
import unittest
from pathlib import Path

from harness import device
from harness.suites import TOP

from .test_direct_verbs import output


class Example(unittest.TestCase):
    def test_request_reply(self):
        with tempfile.TemporaryDirectory() as directory:
            program = Path(directory, "request_reply")
            output("cc", "-pipe", "-Wall", "-Wextra", "-Werror", "-o", program,
                   TOP.parent / "examples/request_reply.c", "-libverbs", "-lsofthca")
            lines = output(program, device.find().name).splitlines()
        self.assertEqual(lines, [
            "server: answer 2: success",
            'client: reply 2 is "2 squared is 4"',
            "client: request 3 timed out",
            "server: answer 2: remote access error",
            "server: answer 3: remote access error",
            "server: answer 4: success",
            'client: reply 4 is "4 squared is 16"',
        ])
