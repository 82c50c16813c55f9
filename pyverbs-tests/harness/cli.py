# SPDX-License-Identifier: GPL-2.0
"""Runs verbs tests on hca0 or rxe0, and holds the results to the lists in expected/.

  upstream  rdma-core's vendor-neutral pyverbs tests, unmodified
  own       what hardware and the InfiniBand specification promise a program
  cgroups   what a tenant is charged, and that it harms only itself; on both links
  bench     faults, explanations, strict mode, counters and captures; one file at a time
  limits    every advertised limit, and 2 GiB messages; slow, and needs 8 GiB
"""

import argparse
import contextlib
import fnmatch
import gc
import os
import sys
from collections.abc import Callable, Iterator

from . import device, expected, pool
from .suites import SUITES, Suite
from .verdict import Verdict, link_complaint, summary


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help="default: upstream and own")
    parser.add_argument("-k", dest="patterns", action="append", default=[], metavar="PATTERN",
                        help="run only tests whose FILE.CLASS.TEST contains this glob; may repeat")
    parser.add_argument("--wire", action="store_true", help="force all traffic onto the wire")
    parser.add_argument("--faults", metavar="SETTINGS",
                        help="run under these faults, such as 'drop=1%% reorder=1%% type=rc'")
    parser.add_argument("-j", dest="width", type=int, default=len(os.sched_getaffinity(0)),
                        metavar="N", help="files to run at once; default: one for each CPU")
    parser.add_argument("-v", dest="verbose", action="store_true", help="print each test's result")
    args = parser.parse_intermixed_args()
    if unknown := set(args.suites) - set(SUITES):
        parser.error(f"no suite is called {', '.join(sorted(unknown))}")
    if args.width < 1:
        parser.error("-j needs a positive number")
    return args


def plan(suite: Suite, dev: device.Device, args: argparse.Namespace,
         wanted: Callable[[str], bool]) -> Iterator[tuple[pool.Job, expected.Expected]]:
    """A job for each file, whether it is found or only listed, with what it must do."""
    by_file: dict[str, expected.Expected] = {file: {} for file in suite.files()}
    for name, reason in expected.load(suite.list_path, dev.has_stock_provider).items():
        if wanted(name):
            by_file.setdefault(name.partition(".")[0], {})[name] = reason

    for file, tests in by_file.items():
        # A test that isn't listed yet is found if a pattern names its file.
        if tests or wanted(file) or any(each.startswith(f"{file}.") for each in args.patterns):
            left_out = {name: reason for name, reason in tests.items()
                        if reason and not suite.skips_itself}
            yield pool.Job(suite, file, wanted, left_out, args.verbose), tests


@contextlib.contextmanager
def chosen_link(dev: device.Device, suites: list[Suite], args: argparse.Namespace,
                verdict: Verdict) -> Iterator[None]:
    if not dev.is_softhca:
        print(f"{dev.name} is the kernel's rxe, which has only the wire")
        yield
        return

    with dev.forced_onto_wire(args.wire):
        before = dev.traffic()
        yield
        after = dev.traffic()
    used = device.Traffic(after.packets - before.packets,
                          after.local_requests - before.local_requests)
    print(f"{dev.name}: {used.packets} packets on the wire, "
          f"{used.local_requests} requests on the local link")
    if any(suite.on_both_links for suite in suites):
        return
    if why := link_complaint(used, args.wire, whole_suites=not args.patterns):
        verdict.fail(dev.name, why)


@contextlib.contextmanager
def chosen_faults(dev: device.Device, args: argparse.Namespace, verdict: Verdict) -> Iterator[None]:
    if not args.faults:
        yield
        return

    import softhca
    before = dev.injected()
    with contextlib.ExitStack() as stack:
        try:
            settings = stack.enter_context(softhca.faults(dev.name, args.faults))
        except (OSError, ValueError) as error:
            print(f"{sys.argv[0]}: {error}", file=sys.stderr)
            sys.exit(2)
        print(f"{dev.name}:", *(f"{key}={value}" for key, value in settings.items()))
        yield
    injected = dev.injected() - before
    print(f"{dev.name}: injected {', '.join(f'{n} {kind}' for kind, n in injected.items()) or 0}")
    if not injected and not args.patterns:
        verdict.fail(dev.name, "no fault was injected")


def main() -> int:
    args = parse_arguments()

    def wanted(name: str) -> bool:
        return any(fnmatch.fnmatchcase(name, f"*{pattern}*") for pattern in args.patterns or [""])

    suites = [SUITES[name] for name in dict.fromkeys(args.suites or ["upstream", "own"])]
    try:
        dev = device.find()
        plans = [each for suite in suites for each in plan(suite, dev, args, wanted)]
    except (LookupError, OSError, ValueError) as error:
        print(f"{sys.argv[0]}: {error}", file=sys.stderr)
        return 2

    for suite in suites:
        suite.preload(dev)
    # Or each process would copy every page of these imports at its first collection.
    gc.freeze()

    verdict = Verdict()
    tests_of = {(job.suite, job.file): tests for job, tests in plans}
    with chosen_link(dev, suites, args, verdict), chosen_faults(dev, args, verdict):
        for finished in pool.run([job for job, _ in plans], args.width):
            verdict.judge(finished, tests_of[finished.job.suite, finished.job.file])
    if not verdict.total:
        verdict.fail("run", "no test matches")
    print(summary(verdict.total))
    return 1 if verdict.total["failed"] else 0
