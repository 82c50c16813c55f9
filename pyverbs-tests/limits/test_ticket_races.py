# SPDX-License-Identifier: GPL-2.0
"""A thousand kills, races for a key, and every ticket of the device. So it runs alone."""

from harness import c_cases

Races = c_cases.load("Races", ["kills.c", "tickets.c", "most_tickets.c", "-DROUNDS=1000",
                               "-lsofthca"], optimize="-O2")
