# SPDX-License-Identifier: GPL-2.0
"""What a row is: a way to take samples in a driver's turn, and a way to judge them."""

import statistics
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from .drivers import SOFTHCA
from .testbed import Testbed

# By the name of what was sampled.
Samples = dict[str, list[float]]


@dataclass(frozen=True)
class Table:
    title: str
    columns: tuple[str, ...]


@dataclass(frozen=True)
class Target:
    text: str
    # None if a figure that it needs wasn't measured.
    met: bool | None


@dataclass(frozen=True)
class Line:
    cells: list[str]
    targets: list[Target] = field(default_factory=list)


def number(value: float | None) -> str:
    """To three digits, or to the unit."""
    if value is None:
        return "-"
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:.3g}"


def ratio(above: float | None, below: float | None) -> float | None:
    return None if above is None or not below else above / below


def comparison(one: float | None, other: float | None, unit: str = "µs") -> str:
    return f"{number(one)} to {number(other)} {unit}: {number(ratio(one, other))} times"


def at_least(value: float | None, bound: float, text: str = "at least {}") -> Target:
    return Target(text.format(number(bound)), None if value is None else value >= bound)


def at_most(value: float | None, bound: float, text: str = "at most {}") -> Target:
    return Target(text.format(number(bound)), None if value is None else value <= bound)


class Figures:
    """Every sample so far, by row, driver and name."""

    def __init__(self) -> None:
        self.samples: dict[str, dict[str, Samples]] = defaultdict(dict)

    def add(self, row: str, driver: str, samples: Samples) -> None:
        for name, values in samples.items():
            self.samples[row].setdefault(driver, {}).setdefault(name, []).extend(values)

    def values(self, row: str, name: str, driver: str = SOFTHCA) -> list[float]:
        return self.samples.get(row, {}).get(driver, {}).get(name, [])

    def median(self, row: str, name: str, driver: str = SOFTHCA) -> float | None:
        values = self.values(row, name, driver)
        return statistics.median(values) if values else None

    def spread(self, row: str, name: str, driver: str = SOFTHCA) -> str:
        values = self.values(row, name, driver)
        median = number(self.median(row, name, driver))
        if len(values) < 2:
            return median
        return f"{median} ({number(min(values))} to {number(max(values))})"


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    drivers: tuple[str, ...]
    measure: Callable[[Testbed], Samples]
    # A row without a table feeds other rows, or a plot.
    table: Table | None = None
    judge: Callable[["Row", Figures], list[Line]] = lambda row, figures: []
    # It takes many samples by itself, so it is in the first run only.
    once: bool = False
