# SPDX-License-Identifier: GPL-2.0
"""One run of unmodified perftest: RC, one QP, and its default depths and polling.

Bandwidth and rate are the client's average over --seconds. There is no margin (-f 0), so the
ramp at the start counts against the driver. Latency is t_typical, the median of half a round
trip, since a timed run gives only the mean.
"""

import re

from .machine import PATIENCE, Failure
from .testbed import Link, tcp_ports

# Of the result line, counted from 0.
ITERATIONS, TYPICAL_LATENCY = 1, 4


def run(link: Link, command: str, column: int, seconds: int) -> float:
    port = next(tcp_ports)
    server, client = (f"{command} -F -d {host.device} -x {host.gid_index} -p {port}"
                      for host in (link.server, link.client))
    output = link.exchange(server, port, f"{client} {link.server.address}", PATIENCE + seconds)
    result = re.search(r"#bytes.*\n(?:(?! *\d).*\n)*(.*)", output)
    if not result or len(words := result[1].split()) <= column or not float(words[column]):
        raise Failure(f"{command} measured nothing\n{output[-400:]}")
    return float(words[column])


def per_second(link: Link, command: str, seconds: int) -> float:
    """From the count: perftest's own rate is zero whenever it fails to time the CPU."""
    return run(link, f"{command} -D {seconds} -f 0", ITERATIONS, seconds) / seconds


def bandwidth(link: Link, verb: str, size: int, seconds: int, mtu: int = 4096) -> float:
    """In MiB/s."""
    return per_second(link, f"ib_{verb}_bw -s {size} -m {mtu}", seconds) * size / 2**20


def rate(link: Link, size: int, seconds: int) -> float:
    """In millions of WRITEs a second."""
    return per_second(link, f"ib_write_bw -s {size} -m 4096", seconds) / 1e6


def latency(link: Link, size: int, iterations: int) -> float:
    """Of a SEND, in microseconds."""
    return run(link, f"ib_send_lat -s {size} -m 4096 -n {iterations}", TYPICAL_LATENCY,
               iterations // 100)
