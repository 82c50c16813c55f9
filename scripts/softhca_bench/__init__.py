# SPDX-License-Identifier: GPL-2.0
"""The benchmark behind scripts/softhca-bench. A module with ROWS says how it measures them."""
