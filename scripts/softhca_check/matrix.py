# SPDX-License-Identifier: GPL-2.0
"""Which suite runs on which kernel, driver and link."""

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
SOME_NETWORKS = ("Exclusive.test_traffic", "Shared.test_stranger_is", "loses_nothing_ipv4",
                 "Shared.test_under_traffic_nic", "real_nic_have_devices_on_macvlan", "vlan_names")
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


# Compiled here, for a guest would take many times as long over it.
SYSTEM_PROGRAMS = in_toolbox(
    "build", "make -s -C $SOFTHCA_SRC/tests/system/programs O=$SOFTHCA_BUILD/system")
# With the system tests' programs.
APP_PROGRAMS = in_toolbox("build", "make -s -C $SOFTHCA_SRC/tests/apps/programs O=$SOFTHCA_BUILD")

# The longest first, so that the CPUs finish together.
TEST = [
    portable("unit", "check"),
    system("native", NEWEST),
    *(pyverbs("pyverbs", "upstream own", *where) for where in OWN),
    guest("cgroups", OLDEST, "", CGROUPS),
    system("native", OLDEST, "", "every_byte", "rping", "nvme", "multicast", "removal"),
    *(pyverbs("pyverbs", "upstream", *where) for where in EVERYWHERE if where not in OWN),
    system("guests", NEWEST, f"{SERVE} --peer-kernel {OLDEST}"),
    system("interop", OLDEST, f"{SERVE} --peer-kernel {NEWEST} --peer-driver rxe"),
    # On this kernel, a cgroup often takes five seconds to give up its last memory.
    guest("cgroups-some", NEWEST, "", f"{CGROUPS} -k cpu_max -k freezing -k test_command"),
    Suite("runner", "tests/runner/run"),
    guest("bench", NEWEST, "", BENCH),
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
    system("interop", NEWEST, f"{SERVE} --peer-kernel {OLDEST} --peer-driver rxe"),
    guest("cgroups", NEWEST, "", CGROUPS),
    *(guest("networks", kernel, "", NETWORKS) for kernel in KERNELS),
    guest("networks-compat", NEWEST, "--driver compat", NETWORKS),
    system("e1000", NEWEST, f"--nic e1000 {SERVE} --peer-kernel {OLDEST}"),
    Suite("packages", "tests/packages/run", alone=True),
    Suite("runner-options", "tests/runner/run options"),
    Suite("runner-cold", "tests/runner/run cold", alone=True),
]

APPS = [guest(f"apps-{face}", kernel, "", f"tests/apps/run{FACES[face][1]}", timeout=3600)
        for face in ("wire", "local") for kernel in KERNELS]

GROUPS = {
    "apps": APPS,
    "lint": [in_toolbox("lint", "cd $SOFTHCA_SRC/scripts && python3 -m softhca_check.lint"),
             Suite("action", "tests/action/run")],
    "test": TEST,
    "slow": SLOW,
    "sim": [portable("sim", "sim")],
}
