# SPDX-License-Identifier: GPL-2.0
"""Curves against a size in bytes, as SVG. Both axes are logarithmic."""

import math
from dataclasses import dataclass
from html import escape

WIDTH, HEIGHT = 760, 420
LEFT, RIGHT, TOP, BOTTOM = 70, 560, 60, 365


@dataclass(frozen=True)
class Curve:
    name: str
    colour: str
    dashed: bool
    points: list[tuple[int, float]]

    def stroke(self) -> str:
        dashes = ' stroke-dasharray="6 4"' if self.dashed else ""
        return f'fill="none" stroke="{self.colour}" stroke-width="2"{dashes}'


def size_label(size: int) -> str:
    power = (size.bit_length() - 1) // 10
    return f"{size >> 10 * power} {('B', 'KiB', 'MiB', 'GiB')[power]}"


def text(x: float, y: float, words: str, anchor: str = "start", size: int = 13) -> str:
    return (f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" font-size="{size}">'
            f"{escape(words)}</text>")


def line(points: list[tuple[float, float]], style: str = 'fill="none" stroke="#ddd"') -> str:
    return f'<polyline points="{" ".join(f"{x:.1f},{y:.1f}" for x, y in points)}" {style}/>'


def svg(title: str, subtitle: str, curves: list[Curve]) -> str:
    sizes = sorted({size for curve in curves for size, _ in curve.points})
    powers = [math.log10(value) for curve in curves for _, value in curve.points]
    low, high = math.floor(min(powers)), math.floor(max(powers)) + 1

    def x(size: int) -> float:
        return LEFT + (RIGHT - LEFT) * math.log(size / sizes[0], sizes[-1] / sizes[0])

    def y(value: float) -> float:
        return BOTTOM - (BOTTOM - TOP) * (math.log10(value) - low) / (high - low)

    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{HEIGHT}" '
             f'viewBox="0 0 {WIDTH} {HEIGHT}" font-family="sans-serif">',
             f'<rect width="{WIDTH}" height="{HEIGHT}" fill="white"/>',
             text(LEFT, 26, title, size=16), text(LEFT, 45, subtitle),
             text((LEFT + RIGHT) / 2, BOTTOM + 42, "message size", "middle")]
    for value in (10.0 ** power for power in range(low, high + 1)):
        parts += [line([(LEFT, y(value)), (RIGHT, y(value))]),
                  text(LEFT - 8, y(value) + 4, f"{value:,.10g}", "end")]
    for size in sizes:
        parts += [line([(x(size), TOP), (x(size), BOTTOM)]),
                  text(x(size), BOTTOM + 20, size_label(size), "middle")]
    for index, curve in enumerate(curves):
        points = [(x(size), y(value)) for size, value in curve.points]
        key = TOP + 10 + 24 * index
        parts += [line(points, curve.stroke()),
                  *(f'<circle cx="{cx:.1f}" cy="{cy:.1f}" r="3" fill="{curve.colour}"/>'
                    for cx, cy in points),
                  line([(RIGHT + 18, key), (RIGHT + 44, key)], curve.stroke()),
                  text(RIGHT + 52, key + 4, curve.name)]
    return "\n".join([*parts, "</svg>\n"])
