# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The ways in which the command fails."""

import errno


class Failure(Exception):
    """Each argument is a line that the user sees."""

    status = 1

    def __init__(self, *lines: str, code: int = errno.EIO) -> None:
        """The Python module raises an OSError with that code."""
        super().__init__(*lines)
        self.code = code


class UsageError(Failure):
    status = 2
