# SPDX-License-Identifier: GPL-2.0
"""Holding what happened against what the lists expect."""

import textwrap
from collections import Counter

from .device import Traffic
from .expected import Expected
from .pool import Finished
from .worker import Outcome


def complaint(outcome: Outcome, expected: Expected, death: str) -> str | None:
    if outcome.status == "started":
        return f"its process {death or 'ended'}"
    if outcome.status == "failed":
        return f"failed\n{outcome.detail}"
    if outcome.name not in expected:
        return f"{outcome.status}, but isn't in the list of expected results {outcome.detail}"
    reason = expected[outcome.name]
    if outcome.status == "skipped" and reason is None:
        return f"must pass, but skipped: {outcome.detail}"
    if outcome.status == "passed" and reason is not None:
        return f"passed, but is listed as a skip: {reason}"
    return None


def link_complaint(used: Traffic, wire: bool, whole_suites: bool) -> str | None:
    """A few tests, chosen with -k, may move nothing, or only what always takes the wire."""
    if wire and used.local_requests:
        return "the local link was used, though force_wire was set"
    if wire and whole_suites and not used.packets:
        return "nothing was sent on the wire"
    # Multicast, and requests that find no peer here, leave on the wire in any case.
    if not wire and whole_suites and used.packets >= used.local_requests:
        return "the local link didn't carry most of the traffic"
    return None


class Verdict:
    def __init__(self) -> None:
        self.total: Counter[str] = Counter()

    def fail(self, name: str, why: str) -> None:
        self.total["failed"] += 1
        first, _, rest = why.strip().partition("\n")
        print(f"FAIL {name}: {first}")
        if rest:
            print(textwrap.indent(rest, "    "))

    def judge(self, finished: Finished, expected: Expected) -> None:
        """`expected` holds the tests that this file should have run, and no others."""
        suite, before = finished.job.suite.name, self.total.copy()
        title = f"{suite} {finished.job.file}"
        for outcome in finished.outcomes:
            if why := complaint(outcome, expected, finished.death):
                self.fail(f"{suite} {outcome.name}", why)
            else:
                self.total[outcome.status] += 1
        for name in sorted(expected.keys() - {outcome.name for outcome in finished.outcomes}):
            self.fail(f"{suite} {name}", "is listed, but didn't run")
        if finished.death and all(outcome.status != "started" for outcome in finished.outcomes):
            self.fail(title, f"its process {finished.death}")

        counts = self.total - before
        if counts["failed"] and finished.output:
            print(f"output of {title}:\n{textwrap.indent(finished.output.rstrip(), '    ')}")
        print(f"{title}: {summary(counts)} ({finished.seconds:.1f} s)", flush=True)


def summary(counts: Counter[str]) -> str:
    return f"{counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped"
