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
TEST_CODE = ("tests/", "pyverbs-tests/own/")

# Rules that ask for the kernel's own types, macros and conventions, which user space hasn't got.
KERNEL_ONLY_RULES = """
    BIT_MACRO PREFER_KERNEL_TYPES PREFER_DEFINED_ATTRIBUTE_MACRO USE_NEGATIVE_ERRNO
    STRCPY STRNCPY NEW_TYPEDEFS VOLATILE CAMELCASE
""".split()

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


def checkpatch(files: list[str], *options: str) -> str:
    return tool(os.environ["CHECKPATCH"], "--no-tree", "--terse", "--show-types", "--strict",
                "--no-summary", *options, "--file", *files)


def licences(files: list[str]) -> str:
    return "\n".join(f"{path}: no SPDX line" for path in files
                     if "SPDX-License-Identifier: " not in head(path))


def mypy(files: list[str]) -> str:
    return tool("mypy", "--strict", "--python-version=3.11", "--scripts-are-modules",
                f"--cache-dir={BUILD}/mypy", *files)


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
                             os.environ[f"KDIR_{series.replace('.', '_')}"], f"M={out}", "W=1",
                             "C=1", "modules")
        # What sparse says of the kernel's own headers is not ours to mend.
        ours = [line for line in output.splitlines()
                if not line.startswith("/usr/src/") and "note: in included file" not in line]
        if status or ours:
            return output or "make failed"
        clean.touch()
    return ""


def checks() -> Iterator[tuple[str, Check]]:
    files = all_files()
    c = [path for path in files if path.endswith((".c", ".h")) and not path.endswith(".mod.c")]
    shell, python = scripts(files, ".sh", "(ba)?sh"), scripts(files, ".py", "python3")
    makefiles = [path for path in files if Path(path).name in ("Makefile", "Kbuild")]

    for series in KERNELS:
        yield f"sparse and W=1 on Linux {series}", partial(sparse, series)
    yield "checkpatch, kernel", partial(checkpatch, [p for p in c if p.startswith(KERNEL_CODE)])
    yield "checkpatch, user space", partial(
        checkpatch, [p for p in c if not p.startswith(KERNEL_CODE)],
        f"--ignore={','.join(KERNEL_ONLY_RULES)}")
    yield "shellcheck", partial(tool, "shellcheck", *shell)
    yield "flake8", partial(tool, "flake8", *python)
    yield "mypy", partial(mypy, [path for path in python if not path.startswith(TEST_CODE)])
    yield "SPDX lines", partial(licences, c + shell + python + makefiles)


def main() -> int:
    os.chdir(cache.CHECKOUT)
    failed = 0
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        running = {name: pool.submit(check) for name, check in checks()}
        for name, future in running.items():
            complaints = future.result().rstrip()
            failed += bool(complaints)
            print(f"FAIL  {name}\n{complaints}" if complaints else f"ok    {name}", flush=True)
    print(Tally(len(running) - failed, failed))
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
