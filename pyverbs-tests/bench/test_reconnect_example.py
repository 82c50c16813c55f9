# SPDX-License-Identifier: GPL-2.0
"""The tutorial's example. It runs in this process, which has imported pyverbs already."""

import os
import runpy
import unittest
from unittest import mock

from harness import device
from harness.suites import TOP


class Example(unittest.TestCase):
    def test_its_tests_pass(self):
        with mock.patch.dict(os.environ, DEVICE=device.find().name):
            case = runpy.run_path(TOP.parent / "examples/test_reconnect.py")["Reconnect"]
        result = unittest.defaultTestLoader.loadTestsFromTestCase(case).run(unittest.TestResult())
        self.assertTrue(result.wasSuccessful(),
                        "".join(trace for _, trace in result.errors + result.failures))
        self.assertEqual(result.testsRun, 5)
