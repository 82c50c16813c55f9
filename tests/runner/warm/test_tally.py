# SPDX-License-Identifier: GPL-2.0
"""The test driver takes nothing but a clean tally and a clean exit for a success."""

import unittest

from softhca_check.tally import judge, total


class Tallies(unittest.TestCase):
    def test_success(self):
        self.assertEqual(judge("noise\n3 passed, 0 failed, 1 skipped\n", 0), (3, 0, 1))

    def test_failures_are_counted_whatever_follows(self):
        self.assertEqual(judge("3 passed, 2 failed, 0 skipped\nmake: Error 1\n", 2), (3, 2, 0))
        self.assertEqual(judge("3 passed, 2 failed, 0 skipped\n", 0), (3, 2, 0))

    def test_bad_status_fails(self):
        self.assertEqual(judge("3 passed, 0 failed, 0 skipped\n", 125), (3, 1, 0))

    def test_missing_line_fails(self):
        self.assertEqual(judge("", 0), (0, 1, 0))
        self.assertEqual(judge("3 passed, 0 failed, 0 skipped\nand then\n", 0), (0, 1, 0))

    def test_running_nothing_fails(self):
        self.assertEqual(judge("0 passed, 0 failed, 5 skipped\n", 0), (0, 1, 5))

    def test_sum(self):
        tallies = [judge("1 passed, 2 failed, 3 skipped", 1), judge("", 0)]
        self.assertEqual(str(total(tallies)), "1 passed, 3 failed, 3 skipped")
