# SPDX-License-Identifier: GPL-2.0
"""An administrator's commands, while the objects that they are about come and go."""

import contextlib
from pathlib import Path

from crew import CGROUP
from system import run


def resources_listed(chance):
    """It fails if a device goes meanwhile."""
    kinds = chance.sample(("qp", "mr", "cq", "srq", "pd", "ctx", "cm_id"), 3)
    run("rdma", "-dd", "-force", "-batch", "-", check=False,
        script="".join(f"resource show {kind}\n" for kind in kinds) + "statistic show mr\n")


def reports_read(chance):
    files = [Path("/proc/driver/softhca", name) for name in ("cgroups", "processes", "explain")]
    files.append(Path(f"/sys/class/infiniband/hca{chance.randrange(4)}/ports/1/hw_counters/"
                      "sent_pkts"))
    for file in files:
        with contextlib.suppress(OSError):
            file.read_bytes()


def counters_bound(chance):
    """While this is on, each new QP is bound to a set of counters."""
    run("rdma", "statistic", "qp", "set", "link", f"hca{chance.randrange(4)}/1", "auto",
        *chance.choice((["pid", "on"], ["type", "on"], ["off"])), check=False)


def limit_set(chance):
    """One that is never reached, on a cgroup that will be removed. Either may have gone."""
    with contextlib.suppress(OSError, IndexError):
        cgroup = chance.choice(list(CGROUP.glob("worker*")))
        Path("/proc/driver/softhca/cgroups").write_text(
            f"hca{chance.randrange(4)} {cgroup.stat().st_ino} pinned=1G")


DISTURBANCES = [resources_listed, reports_read, counters_bound, limit_set]
