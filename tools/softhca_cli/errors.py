# SPDX-License-Identifier: GPL-2.0
"""The ways in which the command fails."""


class Failure(Exception):
    """Its text is the one line that the user sees."""

    status = 1


class UsageError(Failure):
    status = 2
