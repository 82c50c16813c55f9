# SPDX-License-Identifier: GPL-2.0
"""What pyverbs can't express: multicast, threads, and arguments that it checks or hides."""

from harness import c_cases

# Compiling takes longer than running, under emulation.
Cases = c_cases.load("Cases", ["arguments.c", "multicast.c", "threads.c"], optimize="-O0")
