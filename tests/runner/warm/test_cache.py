# SPDX-License-Identifier: GPL-2.0
"""An entry of the cache is made once, and whole or not at all."""

import multiprocessing
import os
import signal
import time

import vm
from softhca_vm import cache


def in_process(*args):
    process = multiprocessing.get_context("fork").Process(target=cache.make_once, args=args)
    process.start()
    return process


class Cache(vm.Case):
    def test_half_made_entry_is_made_afresh(self):
        def die_halfway(partial):
            partial.mkdir()
            (partial / "half").touch()
            os.kill(os.getpid(), signal.SIGKILL)

        entry = self.scratch() / "entry"
        maker = in_process(entry, die_halfway)
        maker.join()
        self.assertEqual(maker.exitcode, -signal.SIGKILL)
        self.assertFalse(entry.exists())

        cache.make_once(entry, lambda partial: partial.mkdir())
        self.assertEqual(list(entry.iterdir()), [])

    def test_rivals_make_it_once(self):
        home = self.scratch()

        def make(partial):
            (home / f"maker-{os.getpid()}").touch()
            time.sleep(0.5)
            partial.write_text("whole")

        for maker in [in_process(home / "entry", make) for _ in range(4)]:
            maker.join()
            self.assertEqual(maker.exitcode, 0)
            self.assertEqual((home / "entry").read_text(), "whole")
        self.assertEqual(len(list(home.glob("maker-*"))), 1)
