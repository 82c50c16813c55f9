# SPDX-License-Identifier: GPL-2.0
"""Bandwidth and latency against message size, for the plots: one run of perftest a point."""

from functools import partial
from pathlib import Path

from . import perftest, plot
from .drivers import RXE, SOFTHCA
from .rows import Figures, Row, Samples
from .testbed import Testbed

SIZES = (64, 1 << 10, 4 << 10, 16 << 10, 64 << 10, 1 << 20)
PLOTS = {"bandwidth": ("WRITE bandwidth", "MiB/s"), "latency": ("SEND latency", "µs")}
PLACES = {"local": "one device", "wire": "wire"}
COLOURS = {SOFTHCA: "#0072b2", RXE: "#d55e00"}


def measure(kind: str, link_name: str, bed: Testbed) -> Samples:
    link = bed.link(link_name)
    if kind == "bandwidth":
        return {str(size): [perftest.bandwidth(link, "write", size, bed.seconds)] for size in SIZES}
    return {str(size): [perftest.latency(link, size,
                                         bed.seconds * max(15, min(500, (4 << 20) // size)))]
            for size in SIZES}


def draw(figures: Figures, platform: str, directory: Path) -> None:
    for kind, (title, unit) in PLOTS.items():
        curves = []
        for driver, colour in COLOURS.items():
            for link, place in PLACES.items():
                points = [(size, value) for size in SIZES
                          if (value := figures.median(f"sizes-{link}-{kind}", str(size), driver))]
                if points:
                    curves.append(plot.Curve(f"{driver}, {place}", colour, link == "wire", points))
        if curves:
            (directory / f"{kind}.svg").write_text(plot.svg(f"{title}, {unit}", platform, curves))


ROWS = [Row(f"sizes-{link}-{kind}", f"{place}: {title} against size", tuple(COLOURS),
            partial(measure, kind, link), once=True)
        for link, place in PLACES.items() for kind, (title, _) in PLOTS.items()]
