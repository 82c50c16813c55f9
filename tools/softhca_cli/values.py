# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Rates, times and numbers, as people write and read them. What isn't one gives None."""

from .errors import UsageError

MILLION = 1_000_000
MICROSECONDS = {"s": MILLION, "ms": 1000, "us": 1}
# Far less than int() refuses.
MOST_DIGITS = 64
SHORTEST_WAIT, LONGEST_WAIT = 0.01, 86400


def scaled(text: str, scale: int) -> int | None:
    """A decimal number times scale, if that is whole."""
    whole, _, fraction = text.partition(".")
    digits = whole + fraction
    if not (digits.isascii() and digits.isdigit() and len(digits) <= MOST_DIGITS):
        return None
    value, rest = divmod(int(digits) * scale, int("1" + "0" * len(fraction)))
    return None if rest else value


def with_unit(text: str, units: dict[str, int]) -> int | None:
    unit = text.lstrip("0123456789.")
    scale = units.get(unit.strip().lower().replace("\N{MICRO SIGN}", "u"))
    return scaled(text.removesuffix(unit), scale) if scale else None


def number(text: str) -> int | None:
    digits = text.lower().removeprefix("0x")
    if digits != text.lower():
        return int(digits, 16) if digits and not digits.strip("0123456789abcdef") else None
    return None if "." in text else scaled(text, 1)


def microseconds(text: str) -> int | None:
    return with_unit(text, MICROSECONDS)


def show_microseconds(count: int) -> str:
    return next(f"{count // scale}{unit}" for unit, scale in MICROSECONDS.items()
                if not count % scale)


def when(text: str) -> str | None:
    """In the driver's words: Nppm or @N."""
    if text.startswith("@"):
        nth = number(text[1:])
        return f"@{nth}" if nth and nth < 1 << 32 else None
    rate = with_unit(text, {"%": MILLION // 100, "ppm": 1})
    return f"{rate}ppm" if rate is not None and rate <= MILLION else None


def show_when(word: str) -> str:
    return word if word.startswith("@") else f"{int(word.removesuffix('ppm')) / 10_000:g}%"


def seconds_option(option: str, text: str) -> float:
    try:
        if SHORTEST_WAIT <= float(text) <= LONGEST_WAIT:
            return float(text)
    except ValueError:
        pass
    raise UsageError(f"{option} takes {SHORTEST_WAIT} to {LONGEST_WAIT} seconds, not '{text}'")


def count_option(text: str) -> int:
    try:
        if int(text) > 0:
            return int(text)
    except ValueError:
        pass
    raise UsageError(f"--count takes a positive whole number, not '{text}'")
