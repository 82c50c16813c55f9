# SPDX-License-Identifier: GPL-2.0
"""The ways in which the command fails."""


class Failure(Exception):
    """Each argument is a line that the user sees."""

    status = 1


class UsageError(Failure):
    status = 2
