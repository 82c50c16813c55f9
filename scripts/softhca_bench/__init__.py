# SPDX-License-Identifier: GPL-2.0
"""The parts of scripts/softhca-bench that perftest can't measure."""
