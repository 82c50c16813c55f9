# SPDX-License-Identifier: GPL-2.0
"""What keys that end cost. keys.c takes the samples."""

import statistics
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path

from .sharing import HERE, IPV4_GID_INDEX, RIG, TIMEOUT, Result

LEASES = 100_000
LEASE_ROUNDS = 3
# How each driver lends a buffer for one transfer.
CASES = {"softhca": "use_once", "rxe": "registration"}


class Keys:
    """Samples are taken whenever a driver has its turn, so the two alternate."""

    def __init__(self) -> None:
        self.samples: dict[tuple[str, str], list[float]] = defaultdict(list)
        self.directory = tempfile.TemporaryDirectory()
        self.program = Path(self.directory.name, "keys")
        subprocess.run(["cc", "-O2", "-Wall", "-Wextra", "-Werror", f"-DLEASES={LEASES}",
                        f"-DROUNDS={LEASE_ROUNDS}", "-I", RIG, "-o", self.program, HERE / "keys.c",
                        RIG / "rig.c", "-libverbs", "-lsofthca"], check=True)

    def sample(self, device: str, case: str) -> None:
        print(f"keys that end: {case}", flush=True)
        output = subprocess.run([self.program, device, IPV4_GID_INDEX, "0", case], text=True,
                                stdout=subprocess.PIPE, timeout=TIMEOUT, check=True).stdout
        for name, value in map(str.split, output.splitlines()):
            self.samples[case, name].append(float(value))

    def sample_transfers(self, driver: str, device: str) -> None:
        self.sample(device, CASES[driver])

    def sample_leases(self, device: str) -> None:
        self.sample(device, "leases")

    def results(self) -> list[Result]:
        median = {key: statistics.median(values) for key, values in self.samples.items()}
        results = []
        for name, size in (("small", "4 KiB"), ("large", "1 MiB")):
            ours, theirs = median[CASES["softhca"], name], median[CASES["rxe"], name]
            results.append(Result(f"{size} WRITE: registered for it on rxe / with a use-once key",
                                  f"{theirs:.1f} us / {ours:.1f} us = {theirs / ours:.1f}",
                                  "at least 3", theirs >= 3 * ours))
        many, none = median["leases", "many"], median["leases", "none"]
        best = min(self.samples["leases", "many"]) / min(self.samples["leases", "none"])
        return [*results, Result(f"4 KiB WRITE: beside {LEASES:,} live leases / beside none",
                                 f"{many:.2f} us / {none:.2f} us = {many / none:.3f}; "
                                 f"of the fastest samples, {best:.3f}",
                                 "at most 1.05", many <= 1.05 * none)]
