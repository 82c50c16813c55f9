# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Numbers of bytes, as people write and read them."""

from .errors import UsageError

PREFIXES = "KMGTPE"
UNITS = {"": 1, "B": 1, **{prefix + ending: 1024 ** power
                           for power, prefix in enumerate(PREFIXES, 1)
                           for ending in ("", "B", "I", "IB")}}
LARGEST = 2 ** 63 - 1
# Enough to tell any two sizes apart, and far less than int() refuses.
MOST_DIGITS = 64


def parse(text: str) -> int:
    word = text.strip().removeprefix("-")
    unit = word.lstrip("0123456789.")
    whole, _, fraction = word.removesuffix(unit).partition(".")
    scale = UNITS.get(unit.lstrip().upper())
    if not (text.isascii() and (whole + fraction).isdigit() and scale):
        raise UsageError(f"'{text}' is not a size: write one like 4096, 64M or 1.5G, or max")
    if word != text.strip():
        raise UsageError(f"'{text}' is negative: for no limit, write max")
    if scale == 1 and fraction.strip("0"):
        raise UsageError(f"'{text}' is not a whole number of bytes: add a unit, such as M or G")

    whole, fraction = whole.lstrip("0")[:MOST_DIGITS], fraction[:MOST_DIGITS]
    size: int = int(f"0{whole}{fraction}") * scale // 10 ** len(fraction)
    if size > LARGEST:
        raise UsageError(f"'{text}' is too large: a size is less than 8E; for no limit, write max")
    return size


def show(size: int) -> str:
    """A size without a decimal point is exact."""
    for power, prefix in reversed(list(enumerate(PREFIXES, 1))):
        scale = 1024 ** power
        if size >= scale:
            return f"{size / scale:.1f}{prefix}" if size % scale else f"{size // scale}{prefix}"
    return str(size)


def show_limit(limit: int | None) -> str:
    return "max" if limit is None else show(limit)
