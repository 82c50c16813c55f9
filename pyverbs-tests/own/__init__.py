# SPDX-License-Identifier: GPL-2.0
"""What hardware and the InfiniBand specification promise a program, seen from its side."""
