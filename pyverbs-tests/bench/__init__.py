# SPDX-License-Identifier: GPL-2.0
"""The device as a test bench: faults, explanations, strict mode, counters and captures."""
