# SPDX-License-Identifier: GPL-2.0
"""Thousands of fences, raced against importers. It counts the machine's pins, so it runs alone."""

from harness import c_cases

Races = c_cases.load("Races", ["revocation.c", "-DROUNDS=600", "-lsofthca"], optimize="-O2")
