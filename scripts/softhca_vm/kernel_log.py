# SPDX-License-Identifier: GPL-2.0
"""Recognising trouble in a kernel's log."""

import re

TROUBLE = re.compile("|".join([
    r"\bWARNING: ",
    r"-\[ cut here \]-",
    r"\bBUG[: ]",
    r"\bOops\b",
    r"\bKernel panic\b",
    r"\bgeneral protection fault[,:]",  # with a space, it is a user's program that faulted
    r"\bUBSAN: ",
    r"\bkmemleak: (\d+ new suspected|Kernel memory leak detector disabled)",
    r"\bINFO: trying to register non-static key",
    r"\bINFO: rcu_\w+ (self-)?detected (expedited )?stall",
    r"\bINFO: task .* blocked ",
    r"\bhard LOCKUP\b",
    r"\bunregister_netdevice: waiting for ",
]))


def find_trouble(log: str) -> str | None:
    """The first line that reports a warning, an oops, a stall or the like."""
    return next((line.strip() for line in log.splitlines() if TROUBLE.search(line)), None)
