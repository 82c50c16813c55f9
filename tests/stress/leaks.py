# SPDX-License-Identifier: GPL-2.0
"""What the kernel holds while no worker runs. Much is freed late, so each check waits for that."""

import collections
import os
import re
import time
from pathlib import Path

import crew
from networks import MODULE
from system import run, table

KTHREADD = 2
KMEMLEAK = Path("/sys/kernel/debug/kmemleak")
SETTLING = 60
KIB = 1024

# What the rest of the kernel adds by itself between two looks.
SLAB_OBJECTS, SLAB_BYTES = 400, 64 * KIB
PERCPU_BYTES = 256 * KIB
VMALLOC_BYTES = 256 * KIB
CGROUP_BYTES = 512 * KIB
# It has an object for each one of all the other caches, so their allowances would add up in it.
SHADOW_CACHE = "kmemleak_object"
# Which of them vmalloc names depends on what the compiler has inlined.
STACK_MAKERS = {"alloc_thread_stack_node", "dup_task_struct", "copy_process", "kernel_clone",
                "fork_idle", "create_io_thread", "vhost_task_create"}
CACHED_STACKS = 2


def pinned_pages():
    # Each CPU keeps its latest changes to itself until it is asked.
    Path("/proc/sys/vm/stat_refresh").write_text("1")
    counts = table("/proc/vmstat")
    return {"pages": counts["nr_foll_pin_acquired"] - counts["nr_foll_pin_released"]}


def rdma_resources():
    return {f"{device} {kind}": int(count)
            for device, counts in re.findall(r"\d+: (\w+): (.*)", run("rdma", "resource", "show"))
            for kind, count in re.findall(r"(\w+) (\d+)", counts)}


def accounts():
    return {name: len(Path("/proc/driver/softhca", name).read_text().splitlines())
            for name in ("cgroups", "processes")}


def module_references():
    return {"softhca": int((MODULE / "refcnt").read_text())}


def kernel_threads():
    """Without the workqueues' pools, which come and go; "kworker/R-" is a workqueue's own."""
    names = run("ps", "--ppid", str(KTHREADD), "-o", "comm=").splitlines()
    return collections.Counter(name for name in names
                               if not name.startswith("kworker/") or name.startswith("kworker/R-"))


def dying_cgroups():
    return {"cgroups": table(crew.CGROUP / "cgroup.stat")["nr_dying_descendants"]}


def cgroup_memory():
    """All that the workers were ever charged for and is still there, such as a ring's pages."""
    stat = table(crew.CGROUP / "memory.stat")
    return {name: stat[name] for name in ("kernel", "sock", "anon", "shmem")}


def slab():
    """Each cache, in units of what it may grow by."""
    for shrink in Path("/sys/kernel/slab").glob("*/shrink"):
        if not shrink.parent.is_symlink():
            shrink.write_text("1")
    rows = map(str.split, Path("/proc/slabinfo").read_text().splitlines()[2:])
    return {name: int(active) / max(SLAB_OBJECTS, SLAB_BYTES / int(size))
            for name, active, _, size, *_ in rows if name != SHADOW_CACHE}


def percpu():
    return {"bytes": table("/proc/meminfo")["Percpu"] * KIB}


def vmalloc_areas():
    """The caller and the size of each. A module that is reloaded keeps its callers' names."""
    areas = map(str.split, Path("/proc/vmallocinfo").read_text().splitlines())
    return [("unloaded" if caller.startswith("0x") else re.split(r"[+.]", caller)[0], int(size))
            for _, size, caller, *rest in areas if "vmalloc" in rest]


def vmalloc():
    sizes = collections.Counter()
    for caller, size in vmalloc_areas():
        if caller not in STACK_MAKERS:
            sizes[caller] += size
    return sizes


def thread_stacks():
    """Counted together, for a stack keeps its first caller's name when another thread reuses it."""
    stacks = sum(caller in STACK_MAKERS for caller, _ in vmalloc_areas())
    threads = int(Path("/proc/loadavg").read_text().split()[3].partition("/")[2])
    if stacks < threads / 2:
        raise RuntimeError(f"{threads} threads have {stacks} stacks: STACK_MAKERS lacks a name")
    # Each CPU but the first has one for idling.
    spare = (CACHED_STACKS + 1) * os.cpu_count() - 1
    return {"stacks without a thread": max(0, stacks - threads - spare)}


# These are back where they were before the first worker ran.
EXACT = dict.fromkeys((rdma_resources, accounts, pinned_pages, module_references, kernel_threads,
                       thread_stacks, dying_cgroups), 0)
# These are compared with what the warm-up has left.
GROWTH = {cgroup_memory: CGROUP_BYTES, slab: 1, percpu: PERCPU_BYTES, vmalloc: VMALLOC_BYTES}


def drop_caches():
    """A cached file keeps the cgroup that read it dying."""
    run("sync")
    Path("/proc/sys/vm/drop_caches").write_text("3")
    crew.reclaim(crew.CGROUP)


def measure(gauges):
    drop_caches()
    return {gauge: gauge() for gauge in gauges}


def lowest(gauges):
    """A baseline that is too high would hide a leak."""
    first = measure(gauges)
    time.sleep(3)
    return {gauge: {name: min(value, first[gauge].get(name, value))
                    for name, value in values.items()}
            for gauge, values in measure(gauges).items()}


def growth(gauges, baseline):
    """For each gauge, what stays above its baseline by more than it may."""
    deadline = time.monotonic() + SETTLING
    found = dict.fromkeys(gauges, True)
    while any(found.values()) and time.monotonic() < deadline:
        for gauge, values in measure([gauge for gauge in found if found[gauge]]).items():
            before = collections.defaultdict(int, baseline[gauge])
            found[gauge] = ", ".join(f"{name} from {before[name]:.9g} to {value:.9g}"
                                     for name, value in values.items()
                                     if value > before[name] + gauges[gauge])
        time.sleep(1)
    return {gauge.__name__: text for gauge, text in found.items()}


def kmemleak():
    """It reports an object once that is five seconds old, and the same in two scans."""
    for _ in range(2):
        time.sleep(5)
        KMEMLEAK.write_text("scan")
    return KMEMLEAK.read_text()
