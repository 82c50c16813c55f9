# SPDX-License-Identifier: GPL-2.0
"""Eight senders into one receiver, each a namespace with its own device, through a bridge.

The bridge's port to the receiver is limited by tbf to 200 Mbit/s, with 256 KiB of queue. That is
away from the senders, so it drops their packets and can't just refuse them. Each sender keeps 16
WRITEs of 64 KiB outstanding, with perftest's timeout (67 ms) and its 7 retries. The link's use
counts only the payload of completed requests. Errors count from the start, ramp included.
"""

import contextlib
import json
import time

from .drivers import SOFTHCA
from .flow import Load, flow
from .machine import HERE
from .rows import Figures, Line, Row, Samples, Table, Target, at_least, at_most, number, ratio
from .testbed import Link, Testbed

TABLE = Table("Eight senders into one receiver", ("median",))
LOAD = Load("sleeping", 65536, qps=1, depth=16)
BITS_A_SECOND = 200_000_000
WINDOWS = 5


def measure(bed: Testbed) -> Samples:
    receiver, *senders = map(bed.with_device, bed.star.values())
    port = next(iter(bed.star))
    HERE.run(f"tc qdisc replace dev {port} root tbf rate {BITS_A_SECOND} burst 64k limit 256k")
    with contextlib.ExitStack() as stack:
        flows = [stack.enter_context(flow(Link(sender, receiver), LOAD)) for sender in senders]
        times, counts = [], []
        for _ in range(WINDOWS + 1):
            time.sleep(bed.seconds)
            times.append(time.monotonic())
            counts.append([each.board().completions for each in flows])
        boards = [each.board() for each in flows]
    bits = 8 * LOAD.size
    return {
        "% of the link": [100 * bits * (sum(counts[n + 1]) - sum(counts[n]))
                          / (times[n + 1] - times[n]) / BITS_A_SECOND for n in range(WINDOWS)],
        "Mbit/s a sender": [bits * (last - first) / (times[-1] - times[0]) / 1e6
                            for first, last in zip(counts[0], counts[-1])],
        "errors": [sum(board.errors for board in boards)],
        "RETRY_EXC_ERR": [sum(board.retries_exceeded for board in boards)],
        "drops": [json.loads(HERE.run(f"tc -s -j qdisc show dev {port}"))[0]["drops"]],
    }


def judge(row: Row, figures: Figures) -> list[Line]:
    shares = figures.values(row.name, "Mbit/s a sender")
    most, least = max(shares, default=None), min(shares, default=None)
    errors, exceeded, drops = (figures.median(row.name, name)
                               for name in ("errors", "RETRY_EXC_ERR", "drops"))
    return [
        Line([f"together, % of {BITS_A_SECOND // 10**6} Mbit/s",
              figures.spread(row.name, "% of the link")],
             [at_least(figures.median(row.name, "% of the link"), 80)]),
        Line(["the fastest sender, against the slowest",
              f"{number(most)} to {number(least)} Mbit/s: {number(ratio(most, least))} times"],
             [Target("at most 2", 0 < max(shares) <= 2 * min(shares) if shares else None)]),
        Line(["failed requests", f"{number(errors)}, of which {number(exceeded)} `RETRY_EXC_ERR`, "
                                 f"with {number(drops)} drops"], [at_most(errors, 0, "none")]),
    ]


ROWS = [Row("incast", "eight senders into one receiver", (SOFTHCA,), measure, TABLE, judge,
            once=True)]
