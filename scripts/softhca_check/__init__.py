# SPDX-License-Identifier: GPL-2.0
"""Lint and the test matrix, behind scripts/softhca-check."""
