# SPDX-License-Identifier: GPL-2.0
"""The limits that take long to reach. Each is the whole device's, so this file runs alone."""

from harness import c_cases

Cases = c_cases.load("Cases", ["counts.c", "sizes.c"], optimize="-O2")
