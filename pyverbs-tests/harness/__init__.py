# SPDX-License-Identifier: GPL-2.0
"""Finds tests, runs each file in a process of its own, and judges the results."""
