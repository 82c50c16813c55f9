# SPDX-License-Identifier: GPL-2.0
"""Every linter, over every file of its kind. This runs in the toolbox."""

import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from softhca_vm import build, cache
from softhca_vm.toolbox import BUILD
from softhca_vm.tree import KERNELS

from .tally import Tally

KERNEL_CODE = ("drivers/", "include/")
HOST_CODE = ("scripts/", "tools/")
TEST_CODE = ("tests/", "pyverbs-tests/own/", "pyverbs-tests/cgroups/", "pyverbs-tests/limits/",
             "pyverbs-tests/bench/")

# Rules that ask for the kernel's own types, macros and conventions, which user space hasn't got.
KERNEL_ONLY_RULES = ["BIT_MACRO", "PREFER_KERNEL_TYPES", "PREFER_DEFINED_ATTRIBUTE_MACRO",
                     "USE_NEGATIVE_ERRNO"]
# These headers stand in for the kernel's, so they have its typedefs and its macros' shapes.
STAND_INS = "tests/env/user_"
STAND_IN_RULES = ["NEW_TYPEDEFS", "MACRO_ARG_REUSE", "MACRO_ARG_PRECEDENCE"]

# Debian 13's sparse lacks two things that Linux 7.3 uses: __typeof_unqual__, and the length of a
# literal as a constant. Kbuild calls it out of date and turns it off, but for KBUILD_CHECKSRC.
SPARSE = ["W=1", "C=1", "KBUILD_CHECKSRC=1",
          "CF=-D__typeof_unqual__=__typeof__ '-D__builtin_strlen(s)=(sizeof(s) - 1)'"]
SPARSE_IS_OLD = re.compile(r".*(checker-valid\.sh|sparse is not available or not up to date).*\n")

# A check returns its complaints.
Check = Callable[[], str]


def all_files() -> list[str]:
    found = []
    for directory, subdirectories, names in os.walk("."):
        subdirectories[:] = [name for name in subdirectories
                             if name == ".ci" or not name.startswith((".", "__"))]
        found += [os.path.normpath(f"{directory}/{name}") for name in names]
    return sorted(found)


def head(path: str) -> str:
    with open(path, errors="replace") as file:
        return file.readline() + file.readline()


def scripts(files: list[str], suffix: str, interpreter: str) -> list[str]:
    return [path for path in files
            if path.endswith(suffix) or re.match(rf"#!.*\b{interpreter}\b", head(path))]


def run(*argv: str) -> tuple[int, str]:
    result = subprocess.run(argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    return result.returncode, result.stdout


def tool(*argv: str) -> str:
    status, output = run(*argv)
    return (output or f"{argv[0]} failed with status {status}") if status else ""


def checkpatch(files: list[str], ignored: list[str]) -> str:
    options = [f"--ignore={rule}" for rule in ignored]
    return tool(os.environ["CHECKPATCH"], "--no-tree", "--terse", "--show-types", "--strict",
                "--no-summary", *options, "--file", *files)


def licences(files: list[str]) -> str:
    return "\n".join(f"{path}: no SPDX line" for path in files
                     if "SPDX-License-Identifier: " not in head(path))


def mypy(files: list[str], python: str) -> str:
    return tool("mypy", f"--python-version={python}", f"--cache-dir={BUILD}/mypy", *files)


def sparse(series: str) -> str:
    """Compile with W=1 and sparse. Only what changed is checked, so only a clean result is kept."""
    out = BUILD / f"lint-{series}"
    clean = out / ".clean"
    with cache.locked(out):
        if not clean.exists():
            cache.remove(out)
        clean.unlink(missing_ok=True)
        build.mirror_sources(out)
        status, output = run("make", "-s", f"-j{len(os.sched_getaffinity(0))}", "-C",
                             os.environ[f"KDIR_{series.replace('.', '_')}"], f"M={out}", *SPARSE,
                             "modules")
        complaints = SPARSE_IS_OLD.sub("", output).replace(f"{out}/", "")
        if status or complaints:
            return complaints or "make failed"
        clean.touch()
    return ""


def checks() -> Iterator[tuple[str, Check]]:
    files = all_files()
    c = [path for path in files if path.endswith((".c", ".h")) and not path.endswith(".mod.c")]
    shell, python = scripts(files, ".sh", "(ba)?sh"), scripts(files, ".py", "python3")
    typed = [path for path in python if not path.startswith(TEST_CODE)]
    makefiles = [path for path in files if Path(path).name in ("Makefile", "Kbuild")]

    for series in KERNELS:
        yield f"sparse and W=1 on Linux {series}", partial(sparse, series)
    for name, paths, ignored in (
            ("kernel", [p for p in c if p.startswith(KERNEL_CODE)], []),
            ("user space", [p for p in c if not p.startswith((*KERNEL_CODE, STAND_INS))],
             KERNEL_ONLY_RULES),
            ("stand-ins", [p for p in c if p.startswith(STAND_INS)],
             KERNEL_ONLY_RULES + STAND_IN_RULES)):
        yield f"checkpatch, {name}", partial(checkpatch, paths, ignored)
    yield "shellcheck", partial(tool, "shellcheck", *shell)
    yield "flake8", partial(tool, "flake8", *python)
    yield "mypy, host", partial(mypy, [p for p in typed if p.startswith(HOST_CODE)], "3.11")
    yield "mypy, guest", partial(mypy, [p for p in typed if not p.startswith(HOST_CODE)], "3.13")
    yield "SPDX lines", partial(licences, c + shell + python + makefiles)


def main() -> int:
    """Arguments choose the checks whose names contain one of them."""
    os.chdir(cache.CHECKOUT)
    failed = 0
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        running = {name: pool.submit(check) for name, check in checks()
                   if any(word in name for word in sys.argv[1:] or [""])}
        for name, future in running.items():
            complaints = future.result().rstrip()
            failed += bool(complaints)
            print(f"FAIL  {name}\n{complaints}" if complaints else f"ok    {name}", flush=True)
    print(Tally(len(running) - failed, failed))
    return 1 if failed or not running else 0


if __name__ == "__main__":
    sys.exit(main())
