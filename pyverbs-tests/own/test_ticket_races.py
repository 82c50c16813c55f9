# SPDX-License-Identifier: GPL-2.0
"""Three dozen kills, and races for a key. It counts the machine's pins, so it runs alone."""

from harness import c_cases

Races = c_cases.load("Races", ["kills.c", "tickets.c", "-DROUNDS=36", "-lsofthca"], optimize="-O0")
