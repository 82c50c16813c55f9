# SPDX-License-Identifier: GPL-2.0
"""libsofthca and the Python module as a user gets them: installed, and with the example."""

import errno
import gc
import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

import softhca
from pyverbs.mr import MR, DmaBufMR
from pyverbs.pd import PD

from harness import device
from harness.suites import TOP

from .host import PATIENCE
from .memory import Span
from .sharing import READ_ONLY, READ_WRITE, SharingRig

LIBRARY = next(Path("/usr/lib").glob("*/libsofthca.so.1"))


def output(*argv):
    return subprocess.run(argv, stdout=subprocess.PIPE, text=True, check=True,
                          timeout=10 * PATIENCE).stdout


class Providers(SharingRig):
    def test_only_ours_is_supported(self):
        mr = self.owner.region(8).mr
        self.assertIs(softhca.is_supported(self.owner.context),
                      not device.find().has_stock_provider)
        if device.find().has_stock_provider:
            for call in (lambda: softhca.export_mr(mr, 0), lambda: softhca.revoke_export(mr, 0),
                         lambda: softhca.revoke_all_exports(mr), lambda: softhca.watch_mr(mr)):
                with self.fails(errno.EOPNOTSUPP):
                    call()


class Python(SharingRig):
    def test_context_managers(self):
        region = self.owner.region(5000)
        with (softhca.export_mr(region.mr, READ_WRITE, offset=100) as export,
              softhca.import_mr(self.far.pd, export, READ_WRITE, offset=7) as mr,
              softhca.watch_mr(mr) as watch):
            self.assertIsInstance(mr, DmaBufMR)
            self.assertEqual((export.length, mr.length), (4900, 4893))
            self.expect_open(Span(region.memory, mr, 7, mr.length, mr.lkey, mr.rkey),
                             region.at(107, 4893))
            self.assertIsNone(watch.wait(0.001))
            export.revoke()
            self.assertIs(watch.wait(), softhca.RevokeReason.BY_OWNER)
            fds = export.fileno(), watch.fileno()
        for fd in fds:
            with self.fails(errno.EBADF):
                os.fstat(fd)
        for call in (export.revoke, watch.wait, lambda: softhca.watch_mr(mr)):
            self.assertRaises(ValueError, call)

    def test_export_keeps_its_mr(self):
        export = softhca.export_mr(MR(self.owner.pd, 100, READ_WRITE), READ_ONLY)
        gc.collect(1)
        mr = softhca.import_mr(self.far.pd, export, READ_ONLY)
        with softhca.watch_mr(mr) as watch:
            self.assertIsNone(watch.wait(0))
            del export
            self.assertIs(watch.wait(0), softhca.RevokeReason.DEREGISTERED)

    def test_import_holds_the_last_reference_to_its_pd(self):
        with softhca.export_mr(self.owner.region(8).mr, 0) as export:
            closed, dropped = (softhca.import_mr(PD(self.far.context), export, 0) for _ in range(2))
        with softhca.watch_mr(closed) as watch:
            closed.close()
            self.assertIsNone(watch.wait(0))
            del dropped
            self.assertIs(watch.wait(0), softhca.RevokeReason.UNUSED)

    def test_wrong_arguments(self):
        mr, pd = self.owner.region(8).mr, self.far.other_pd()
        for wrong in (None, 1, self.owner.pd):
            self.assertRaises(TypeError, softhca.export_mr, wrong, 0)
        self.assertRaises(TypeError, softhca.is_supported, mr)
        for options in ({"offset": -1}, {"length": (1 << 64) + 1}, {"access": 1 << 32}):
            self.assertRaises(OverflowError, softhca.export_mr, mr, **{"access": 0, **options})
        with softhca.export_mr(mr, 0) as export:
            self.assertRaises(OverflowError, softhca.revoke_export, mr, export.fileno() + (1 << 32))
            pd.close()
            self.assertRaises(ValueError, softhca.import_mr, pd, export, 0)


class Installed(unittest.TestCase):
    def test_each_call_is_versioned_and_has_a_page(self):
        header = Path("/usr/include/infiniband/softhcadv.h").read_text()
        calls = set(re.findall(r"^\w[\w ]* \*?(softhcadv_\w+)\(", header, re.MULTILINE))
        symbols = re.findall(r" T (\w+)(@@SOFTHCA_)?", output("nm", "-D", LIBRARY))
        self.assertIn("softhcadv_export_mr", calls)
        self.assertEqual(set(symbols), {(call, "@@SOFTHCA_") for call in calls})
        self.assertEqual({page.stem for page in Path("/usr/share/man/man3").glob("softhcadv*")},
                         calls)

    def test_example(self):
        with tempfile.TemporaryDirectory() as directory:
            program = Path(directory, "shared_region")
            output("cc", "-pipe", "-Wall", "-Wextra", "-Werror", "-o", program,
                   TOP.parent / "examples/shared_region.c", "-libverbs", "-lsofthca")
            lines = output(program, device.find().name, "4").splitlines()
        self.assertCountEqual(lines, [line for n in range(4) for line in (
            f'worker {n} read "record {n}"',
            f"worker {n} lost the table (reason 1), and a READ now gives: remote access error")])
