# SPDX-License-Identifier: GPL-2.0
"""Each advertised limit works, and one more is refused."""
