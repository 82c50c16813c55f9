# SPDX-License-Identifier: GPL-2.0
"""Which suite runs on which kernel, driver and link."""

import os
import shlex
from dataclasses import dataclass

from softhca_vm.debug_kernel import NAME as DEBUG
from softhca_vm.tree import KERNELS

VM = "scripts/softhca-vm"
SERVE = "--peer 'tests/system/run serve'"
CGROUPS = "pyverbs-tests/run cgroups"
BENCH = "pyverbs-tests/run bench"
UNDER_FAULTS = "upstream --faults 'drop=1% duplicate=1% reorder=1% type=rc'"
NETWORKS = "tests/system/run networks"
FLOODS = "tests/system/run floods"
ROBUST = "tests/robust/run"
ARGUMENTS = f"{ROBUST} -k test_arguments"
STRESS = "tests/stress/run"
# For how long "make stress" runs on each kernel.
STRESS_SECONDS = int(os.environ.get("STRESS_SECONDS") or 300)
SIM_SEEDS = int(os.environ.get("SIM_SEEDS") or 10000)
SOME_NETWORKS = ("Exclusive.test_traffic", "Shared.test_stranger_is", "loses_nothing_ipv4",
                 "Shared.test_under_traffic_nic", "real_nic_have_devices_on_macvlan", "vlan_names",
                 "Shared.test_under_a_long_post")
# Of the tests between two guests, those that check every byte.
VERIFIED = ("every_byte", "rping", "nvme", "large", "psn_wrap", "loss", "Keys")
OLDEST, NEWEST = KERNELS[0], KERNELS[-1]


@dataclass(frozen=True)
class Suite:
    name: str
    command: str
    # It takes all the CPUs, or most of the memory.
    alone: bool = False

    @property
    def argv(self) -> list[str]:
        return shlex.split(self.command)


def in_toolbox(name: str, script: str) -> Suite:
    return Suite(name, f"{VM} --toolbox -- sh -c {shlex.quote(script)}", alone=True)


def portable(name: str, target: str) -> Suite:
    return in_toolbox(name, f"make -s -j$(nproc) -C $SOFTHCA_SRC/tests {target} "
                            "O=$SOFTHCA_BUILD/tests")


def guest(name: str, kernel: str, options: str, command: str, alone: bool = False,
          timeout: int = 1200) -> Suite:
    words = [VM, f"--kernel {kernel} --timeout {timeout}", options, "--", command]
    return Suite(f"{name}-{kernel}", " ".join(filter(None, words)), alone)


FACES = {"wire": ("", " --wire"), "local": ("", ""), "compat": ("--driver compat", "")}
EVERYWHERE = [(face, kernel) for face in FACES for kernel in KERNELS]
# rdma-core's tests always run everywhere. Ours take longer, so they take each face once.
OWN = [("wire", OLDEST), ("local", NEWEST), ("compat", NEWEST)]


def pyverbs(prefix: str, suites: str, face: str, kernel: str, alone: bool = False,
            timeout: int = 1200) -> Suite:
    options, flag = FACES[face]
    return guest(f"{prefix}-{face}", kernel, options, f"pyverbs-tests/run {suites}{flag}", alone,
                 timeout)


def system(name: str, kernel: str, options: str = "", *patterns: str) -> Suite:
    command = " ".join(["tests/system/run", *(f"-k {pattern}" for pattern in patterns)])
    return guest(f"system-{name}", kernel, options, command)


def debug(name: str, command: str, options: str = "") -> Suite:
    """Emulated, this kernel is up to 20 times as slow, and kmemleak scans all its memory."""
    return guest(name, DEBUG, f"--memory 3G {options}".strip(), command, timeout=36000)


def programs(suites: list[Suite]) -> Suite:
    """Compiles what they run, for a guest would take many times as long over it."""
    needed = dict.fromkeys(build for runner, builds in PROGRAMS.items() for build in builds
                           if any(runner in suite.command for suite in suites))
    steps = [f"make -s -j$(nproc) -C $SOFTHCA_SRC/tests/{source} O=$SOFTHCA_BUILD{out}"
             for source, out in needed]
    return in_toolbox("build", " && ".join(["true", *steps]))


SYSTEM_PROGRAMS = ("system/programs", "/system")
PROGRAMS = {"tests/system/run": [SYSTEM_PROGRAMS],
            "tests/apps/run": [("apps/programs", "")],
            ROBUST: [SYSTEM_PROGRAMS, ("robust", "/robust")],
            STRESS: [("stress", "/stress")]}

# The longest first, so that the CPUs finish together.
TEST = [
    portable("unit", "check"),
    system("native", NEWEST),
    *(pyverbs("pyverbs", "upstream own", *where) for where in OWN),
    guest("cgroups", OLDEST, "", CGROUPS),
    system("native", OLDEST, "", "every_byte", "rping", "nvme", "multicast", "removal"),
    *(pyverbs("pyverbs", "upstream", *where) for where in EVERYWHERE if where not in OWN),
    system("guests", NEWEST, f"{SERVE} --peer-kernel {OLDEST}", *VERIFIED),
    system("interop", OLDEST, f"{SERVE} --peer-kernel {NEWEST} --peer-driver rxe", *VERIFIED),
    # On this kernel, a cgroup often takes five seconds to give up its last memory.
    guest("cgroups-some", NEWEST, "", f"{CGROUPS} -k cpu_max -k freezing -k test_command"),
    Suite("runner", "tests/runner/run"),
    guest("bench", NEWEST, "", BENCH),
    guest("arguments", NEWEST, "", ARGUMENTS),
    guest("networks-some", OLDEST, "", f"{NETWORKS} -k {' -k '.join(SOME_NETWORKS)}"),
    Suite("tools", "tests/tools/run"),
    system("compat", NEWEST, "--driver compat", "every_byte", "rping", "Modules"),
    *(guest("rds", kernel, "", "tests/system/run own_guest") for kernel in KERNELS),
]

SLOW = [
    *(pyverbs("own", "own", *where) for where in EVERYWHERE if where not in OWN),
    system("native-all", OLDEST),
    guest("bench", OLDEST, "", BENCH),
    guest("bench-compat", NEWEST, "--driver compat", BENCH),
    *(pyverbs("faults", UNDER_FAULTS, face, kernel)
      for face, kernel in EVERYWHERE if face != "compat"),
    in_toolbox("planted", "$SOFTHCA_SRC/tests/planted/run"),
    *(pyverbs("limits", "limits", *where, alone=True, timeout=7200) for where in EVERYWHERE),
    *(system("compat-all", kernel, "--driver compat") for kernel in KERNELS),
    *(guest("cgroups-compat", kernel, "--driver compat", CGROUPS) for kernel in KERNELS),
    system("guests-all", NEWEST, f"{SERVE} --peer-kernel {OLDEST}"),
    system("interop-all", OLDEST, f"{SERVE} --peer-kernel {NEWEST} --peer-driver rxe"),
    system("interop", NEWEST, f"{SERVE} --peer-kernel {OLDEST} --peer-driver rxe"),
    guest("cgroups", NEWEST, "", CGROUPS),
    *(guest("networks", kernel, "", NETWORKS) for kernel in KERNELS),
    guest("networks-compat", NEWEST, "--driver compat", NETWORKS),
    system("e1000", NEWEST, f"--nic e1000 {SERVE} --peer-kernel {OLDEST}"),
    guest("arguments", OLDEST, "", ARGUMENTS),
    guest("arguments-compat", NEWEST, "--driver compat", ARGUMENTS),
    *(guest("floods", kernel, SERVE, FLOODS, alone=True) for kernel in KERNELS),
    Suite("packages", "tests/packages/run", alone=True),
    Suite("runner-options", "tests/runner/run options"),
    Suite("runner-cold", "tests/runner/run cold", alone=True),
]

APPS = [guest(f"apps-{face}", kernel, "", f"tests/apps/run{FACES[face][1]}", timeout=3600)
        for face in ("wire", "local") for kernel in KERNELS]

ON_DEBUG_KERNEL = [
    debug("system", "tests/system/run"),
    *(debug(f"pyverbs-{face}", f"pyverbs-tests/run upstream own{flag}", options)
      for face, (options, flag) in FACES.items()),
    debug("networks", NETWORKS),
    debug("cgroups", CGROUPS),
    debug("bench", BENCH),
    debug("allocations", f"{ROBUST} -k test_allocations"),
    debug("arguments", ARGUMENTS),
    debug("floods", FLOODS, f"{SERVE} --peer-kernel {NEWEST}"),
    debug("rds", "tests/system/run own_guest"),
]

GROUPS = {
    "apps": APPS,
    "debug": ON_DEBUG_KERNEL,
    "fuzz": [Suite("fuzz", "tests/fuzz/run", alone=True)],
    "lint": [in_toolbox("lint", "cd $SOFTHCA_SRC/scripts && python3 -m softhca_check.lint"),
             Suite("action", "tests/action/run")],
    "test": TEST,
    "slow": SLOW,
    "sim": [portable("sim", f"sim SEEDS={SIM_SEEDS}")],
    "stress": [guest("stress", kernel, "--memory 3G", f"{STRESS} --seconds {STRESS_SECONDS}",
                     alone=True, timeout=STRESS_SECONDS + 3600) for kernel in (*KERNELS, DEBUG)],
}
