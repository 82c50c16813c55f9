# SPDX-License-Identifier: GPL-2.0
"""What sharing a region costs. sharing.c takes the samples.

Alone, in a guest: env PYTHONPATH=scripts python3 -Bm softhca_bench.sharing
"""

import os
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
RIG = HERE.parent.parent / "pyverbs-tests/c"
PROCESSES = 1000
IPV4_GID_INDEX = "1"
TIMEOUT = 600


@dataclass(frozen=True)
class Result:
    name: str
    figure: str
    target: str
    met: bool


def sample(device: str) -> dict[str, list[float]]:
    samples = defaultdict(list)
    with tempfile.TemporaryDirectory() as directory:
        program = Path(directory, "sharing")
        subprocess.run(["cc", "-O2", "-Wall", "-Wextra", "-Werror", f"-DPROCESSES={PROCESSES}",
                        "-I", RIG, "-o", program, HERE / "sharing.c", RIG / "rig.c", "-libverbs",
                        "-lsofthca"], check=True)
        for case in ("times", "memory", "crowd"):
            print(f"sharing a region: {case}", flush=True)
            output = subprocess.run([program, device, IPV4_GID_INDEX, "0", case], text=True,
                                    stdout=subprocess.PIPE, timeout=TIMEOUT, check=True).stdout
            for name, value in map(str.split, output.splitlines()):
                samples[name].append(float(value))
    return samples


def measure(device: str) -> list[Result]:
    median = {name: statistics.median(values) for name, values in sample(device).items()}
    register, large, small = (median[f"{name}_us"] for name in ("register", "large", "small"))
    return [
        Result("processes that moved verified data through 1 GiB",
               f"{median['verified']:.0f}, in {median['crowd_us'] / 1e6:.1f} s", f"{PROCESSES}",
               median["verified"] == PROCESSES),
        Result("time to register 1 GiB / to import it",
               f"{register:.0f} us / {large:.1f} us = {register / large:.0f}", "at least 100",
               register >= 100 * large),
        Result("time to import 1 GiB / 4 KiB",
               f"{large:.1f} us / {small:.1f} us = {large / small:.2f}", "at most 2",
               large <= 2 * small),
        # An import can't be free, so a figure of zero or less means that nothing was measured.
        Result("kernel memory of an import of 1 GiB", f"{median['bytes']:.0f} bytes",
               "at most 2048", 0 < median["bytes"] <= 2048),
    ]


def table(results: list[Result], title: str = "sharing a region") -> str:
    return "\n".join([f"| {title} | median | target |", "|---|---|---|", *(
        f"| {each.name} | {each.figure} | {each.target}{'' if each.met else ': MISSED'} |"
        for each in results)])


if __name__ == "__main__":
    measured = measure(os.environ["SOFTHCA_DEVICE"])
    print(table(measured))
    sys.exit(not all(each.met for each in measured))
