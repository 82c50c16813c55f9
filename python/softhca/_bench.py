# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Faults, strict mode and explanations. The words and their parser are the command's."""

import contextlib
import os
import shlex
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

from ._cli import driver, explanations, settings
from ._cli.errors import Failure, UsageError
from ._cli.explanations import Explanation


class Named(Protocol):
    """A pyverbs.device.Context."""

    @property
    def name(self) -> str: ...


Value = str | float | os.PathLike[str] | Sequence[str]
InForce = contextlib.AbstractContextManager[dict[str, object]]


@contextlib.contextmanager
def usual_errors() -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise ValueError(*error.args) from None
    except Failure as failure:
        raise OSError(failure.code, *failure.args) from None


def name_of(device: str | Named) -> str:
    return device if isinstance(device, str) else device.name


def spelled(key: str, value: Value) -> str:
    if isinstance(value, (str, os.PathLike)):
        return os.fspath(value)
    if not isinstance(value, (int, float)):
        return ",".join(value)
    if key == "status" and isinstance(value, int):
        return settings.STATUSES.get(value, str(value))
    if key in settings.COUNTED or key in settings.TIMES:
        # What would round to nothing keeps its fraction, and is refused.
        millionths = round(value * 1e6, 0) or value * 1e6
        return f"{millionths:.15g}{'us' if key in settings.TIMES else 'ppm'}"
    return str(value)


def words_of(lines: Sequence[str], named: dict[str, Value]) -> list[str]:
    return [*(word for line in lines for word in shlex.split(line)),
            *(f"{key}={spelled(key, value)}" for key, value in named.items())]


@contextlib.contextmanager
def in_force(device: str, file: str, parse: Callable[[list[str]], driver.Row],
             words: list[str]) -> Iterator[dict[str, object]]:
    with usual_errors():
        wanted = parse(words)
        earlier = driver.read_settings(device, file)
        driver.write_settings(device, file, wanted)
    # That has happened, and would happen again.
    if earlier.get("fatal") == "qp":
        del earlier["fatal"]
    try:
        with usual_errors():
            now = settings.as_json(driver.read_settings(device, file))
        yield now
    finally:
        with usual_errors():
            if device in driver.devices([], None):
                driver.write_settings(device, file, earlier)


def faults(device: str | Named, /, *lines: str, **named: Value) -> InForce:
    """
    Replace the device's faults for a `with` block, which gets them as a dict, with the seed.

    The settings are those of "softhca fault", as keywords or as strings like "drop=5% seed=7".
    A rate may also be a number from 0 to 1, a time a number of seconds, a status an IBV_WC_
    constant, and a list a list. With no settings, the block has no faults.
    """
    return in_force(name_of(device), "faults", settings.parse_faults,
                    words_of(lines, named) or ["off"])


def strict(device: str | Named, /, *lines: str, **named: Value) -> InForce:
    """Like faults(), with the settings of "softhca strict". With none, strict mode is on."""
    return in_force(name_of(device), "strict", settings.parse_strict,
                    words_of(lines, named) or ["on"])


def explain(device: str | Named | None = None) -> list[Explanation]:
    """The recent errors that this user may see, oldest first, of one device or of all."""
    with usual_errors():
        return explanations.recent(None if device is None else name_of(device))
