# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The softhca command.

Under emulation, importing re, typing, argparse or dataclasses takes longer than all that the
command does. So it does without them, and imports json and subprocess only when it needs them.
Only "doctor" takes its time.
"""
