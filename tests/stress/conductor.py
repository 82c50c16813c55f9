# SPDX-License-Identifier: GPL-2.0
"""Keeps the workers at work and the disturbances coming, and then gives the verdict."""

import collections
import random
import textwrap
import threading
import time
import traceback

import board
import leaks
import observers
from crew import Crew
from networks import Networks
from system import Failure, run

MAX_FAILURES = 10
# No disturbance begins while a lane has been silent for so many seconds: it could end a hang.
SILENCE = 10
# A slow machine gets up to so many seconds more, for each kind of work to happen.
OVERTIME = 900
REPORT_EVERY = 30


class Conductor:
    def __init__(self, program, seed, trial):
        size, *names = run(program).split()
        self.kinds = [name for name in names if "/" in name]
        if trial and trial not in set(names) - set(self.kinds):
            raise SystemExit(f"there is no trial {trial}")
        self.seed, self.partial = seed, bool(trial)
        self.board = board.create(int(size))
        self.networks = Networks(self.board.sites)
        self.crew = Crew(self.board, program, seed, trial)
        # With the number of trials that finish between two of a deck. So the pace is the machine's.
        self.decks = [(self.networks.disturbances(), 12), (self.crew.disturbances(), 6),
                      (observers.DISTURBANCES, 4)]
        self.done = collections.Counter(
            {each.__name__: 0 for deck, _ in self.decks for each in deck})
        self.silence = 0
        self.over = threading.Event()
        self.errors = []
        self.verdicts = []

    def deal(self, deck, pace, chance):
        """Every disturbance of the deck, in a new order each time."""
        try:
            while True:
                for disturb in chance.sample(deck, len(deck)):
                    due = self.board.trials + chance.randint(1, 2 * pace)
                    while self.board.trials < due or self.silence > SILENCE:
                        if self.over.wait(0.1):
                            return
                    disturb(chance)
                    self.done[disturb.__name__] += 1
        except Exception as error:
            self.errors.append(error if isinstance(error, Failure) else traceback.format_exc())

    def counts(self):
        return {**dict(zip(self.kinds, self.board.counts)),
                **{f"disturbance/{name.replace('_', '-')}": n for name, n in self.done.items()}}

    def missing(self):
        return [name for name, count in self.counts().items() if not count and not self.partial]

    def watch(self, seconds, overtime):
        start = reported = time.monotonic()
        while not self.errors and self.board.failures < MAX_FAILURES:
            now = time.monotonic()
            if now - start > seconds + (overtime if self.missing() else 0):
                return
            if now - reported > REPORT_EVERY:
                reported = now
                print(f"{now - start:5.0f} s: {self.board.trials} trials, "
                      f"{self.done.total()} disturbances", flush=True)
            self.crew.replace_failed()
            self.silence = self.crew.longest_silence()
            time.sleep(0.25)

    def act(self, name, seconds, overtime=0):
        print(f"{name}, for {seconds:.0f} s", flush=True)
        self.networks.build()
        self.crew.start()
        self.over.clear()
        dealers = [threading.Thread(target=self.deal, daemon=True,
                                    args=(*deck, random.Random(f"{self.seed} {name} {number}")))
                   for number, deck in enumerate(self.decks)]
        for dealer in dealers:
            dealer.start()
        try:
            self.watch(seconds, overtime)
        finally:
            self.over.set()
        for dealer in dealers:
            dealer.join()
        if self.errors:
            raise Failure("\n".join(map(str, self.errors)))
        self.crew.finish()

    def judge(self, name, complaint):
        self.verdicts.append(not complaint)
        print(f"FAIL  {name}: {complaint}" if complaint else f"ok    {name}", flush=True)

    def judge_leaks(self, gauges, baseline, when):
        for name, complaint in leaks.growth(gauges, baseline).items():
            self.judge(f"{name.replace('_', ' ')} {when}", complaint)

    def perform(self, seconds):
        """Caches fill during the warm-up, so growth is measured from its end."""
        self.networks.build()
        idle = leaks.lowest(leaks.EXACT)
        self.networks.dismantle()

        self.act("warming up", min(seconds / 5, 60))
        self.judge_leaks(leaks.EXACT, idle, "after the warm-up")
        self.networks.leave_nothing()
        warm = leaks.lowest(leaks.GROWTH)

        self.act("stressing", seconds - min(seconds / 5, 60), OVERTIME)
        self.judge_leaks(leaks.EXACT, idle, "at the end")
        self.networks.leave_nothing()
        self.judge_leaks(leaks.GROWTH, warm, "at the end")
        if leaks.KMEMLEAK.exists():
            self.judge("kmemleak", leaks.kmemleak())

    def print_counts(self):
        groups = collections.defaultdict(list)
        for name, count in self.counts().items():
            group, _, kind = name.partition("/")
            groups[group].append(f"{kind}={count}")
        for group, words in groups.items():
            print(textwrap.fill(" ".join(words), 100, initial_indent=f"{group:13}",
                                subsequent_indent=" " * 13, break_on_hyphens=False))

    def conduct(self, seconds):
        """Returns whether each check has passed."""
        try:
            self.perform(seconds)
            self.judge("no hang, and no command failed", None)
        except Failure as failure:
            self.judge("the run was cut short", failure)
            print(run("rdma", "-dd", "resource", "show", "qp", check=False))
            self.crew.dismiss()
        self.print_counts()
        self.judge(f"{self.board.trials} trials finished and {self.board.abandoned} abandoned",
                   self.board.failures and f"{self.board.failures} more have failed")
        if not self.partial:
            self.judge("every kind happened", " ".join(self.missing()))
        return self.verdicts
