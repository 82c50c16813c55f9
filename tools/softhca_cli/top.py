# SPDX-License-Identifier: GPL-2.0
"""softhca top"""

import time

from . import driver, output, sizes, values
from .cgroupfs import Mounts
from .errors import UsageError
from .usage import Cgroup, Snapshot, Usage

HELP = """\
usage: softhca top [DEVICE] [--json] [--wide] [--interval SECONDS [--count N]]

Show objects, pinned memory, traffic and errors by device, cgroup and process,
once. A cgroup's figures include its descendants'.

  --json              print JSON, one line for each report
  --wide              add a column for each kind of object, the backlog and requests
  --interval SECONDS  report at the end of each such interval, with traffic as rates
  --count N           stop after N reports
"""
OPTIONS = ["json", "wide", "interval=", "count="]

COLUMNS = ("objects", "qps", "pinned", "limit", "sent_bytes", "received_bytes", "errors")
WIDE_COLUMNS = ("objects", *driver.OBJECTS, "pinned", "limit", "backlog", *driver.TRAFFIC)
IN_BYTES = ("pinned", "backlog", "sent_bytes", "received_bytes")


def as_json(snapshot: Snapshot) -> dict[str, object]:
    mounts = Mounts()

    def figures(usage: Usage) -> dict[str, int]:
        return {"objects": usage.objects, **usage.counts,
                **{f"{key}_per_second": rate for key, rate in snapshot.rates(usage).items()}}

    def describe(cgroup: Cgroup) -> dict[str, object]:
        return {**mounts.names(cgroup.path, cgroup.id), "removed": cgroup.removed,
                **figures(cgroup), "pinned_max": cgroup.limit,
                "processes": [{"pid": process.pid, "comm": output.unicode(process.comm),
                               "dead": process.dead, **figures(process)}
                              for process in cgroup.processes]}

    return {"devices": [{"device": output.unicode(device.name), **figures(device),
                         "cgroups": [describe(cgroup) for cgroup in device.cgroups]}
                        for device in snapshot.devices]}


def as_text(snapshot: Snapshot, columns: tuple[str, ...]) -> list[str]:
    def heading(key: str) -> str:
        is_rate = snapshot.seconds and key in driver.TRAFFIC
        return key.removesuffix("_bytes").upper() + ("/s" if is_rate else "")

    def figures(usage: Usage, limit: str = "-") -> list[str]:
        numbers = {"objects": usage.objects, **usage.counts, **snapshot.rates(usage)}
        return [limit if key == "limit" else sizes.show(numbers[key]) if key in IN_BYTES
                else str(numbers[key]) for key in columns]

    rows = [["DEVICE", *map(heading, columns), "CGROUP, PROCESS"]]
    for device in snapshot.devices:
        # The root cgroup's row is the device's total.
        if "/" not in device.by_path:
            rows.append([device.name, *figures(device, "max"), "/"])
        for cgroup in device.cgroups:
            rows.append([device.name, *figures(cgroup, sizes.show_limit(cgroup.limit)),
                         cgroup.path + (" (removed)" if cgroup.removed else "")])
            rows += [[device.name, *figures(process),
                      f"  {process.pid or '?'} {process.comm}{' (dead)' if process.dead else ''}"]
                     for process in cgroup.processes]
    return output.table(rows)


def report(snapshot: Snapshot, options: dict[str, str]) -> None:
    if "--json" in options:
        output.write_json(as_json(snapshot))
    else:
        show = output.redraw if snapshot.seconds else output.write
        show(as_text(snapshot, WIDE_COLUMNS if "--wide" in options else COLUMNS))


def run(arguments: list[str], options: dict[str, str]) -> None:
    if len(arguments) > 1:
        raise UsageError(f"'{arguments[1]}' is one argument too many; see 'softhca top --help'")
    device = arguments[0] if arguments else None
    if "--interval" not in options:
        if "--count" in options:
            raise UsageError("--count needs --interval")
        report(Snapshot(device), options)
        return

    interval = values.seconds_option("--interval", options["--interval"])
    remaining = values.count_option(options["--count"]) if "--count" in options else float("inf")
    snapshot = Snapshot(device)
    while remaining:
        time.sleep(max(0, snapshot.time + interval - time.monotonic()))
        snapshot = Snapshot(device, snapshot)
        report(snapshot, options)
        remaining -= 1
