# SPDX-License-Identifier: GPL-2.0
"""softhca explain"""

import json
import os
import time
from unittest import mock

import machine


class Explain(machine.Case):
    def setUp(self):
        super().setUp()
        (self.proc / "explain").touch()
        self.addCleanup(time.tzset)
        self.enterContext(mock.patch.dict(os.environ, TZ="UTC"))
        time.tzset()

    def error(self, text="it ends 64 bytes past, text=x", **values):
        row = {"seq": 1, "time": 61_005_000_000, "device": "hca0", "pid": 20, "comm": "app",
               "uid": 0, "qp": 17, "request": 255, "kind": "completion", "what": "REM_ACCESS_ERR",
               "count": 1, **values}
        with open(self.proc / "explain", "a") as file:
            print(*(f"{key}={machine.escape(value)}" for key, value in row.items()), "later=x",
                  f"text={text}", file=file)

    def test_text_and_json(self):
        self.error()
        self.error("no QP 9", device="gone0", pid=0, comm="kernel", qp=0, request="none",
                   kind="drop", what="DROPPED", count=3)
        self.assertEqual(self.table("explain"), [
            "Jan 01 00:01:01.005 hca0 app[20] QP 17 request 0xff: completion REM_ACCESS_ERR: "
            "it ends 64 bytes past, text=x",
            "Jan 01 00:01:01.005 gone0 kernel: DROPPED: no QP 9 (3 times)"])
        self.assertEqual(self.json("explain", "gone0"), {"errors": [
            {"seq": 1, "time_ns": 61_005_000_000, "device": "gone0", "pid": 0, "comm": "kernel",
             "uid": 0, "qp": None, "request": None, "kind": "drop", "what": "DROPPED", "count": 3,
             "text": "no QP 9"}]})

    def test_nothing_to_explain(self):
        self.error()
        self.assertEqual(self.softhca("explain", "hca1"), (0, "", "softhca: no recent errors\n"))
        self.assertEqual(self.json("explain", "hca1"), {"errors": []})
        self.fails(1, "no softhca device called 'hca9'", "explain", "hca9")
        self.fails(1, "no softhca device called 'hca9'", "explain", "hca9", "--follow")
        self.fails(2, "too many", "explain", "hca0", "hca1")

    def test_names_are_not_trusted(self):
        self.error(comm="\033[2J\n text=\udcff")
        self.assertIn(r" \033[2J\012 text=\377[20] ", self.succeeds("explain"))
        self.assertEqual(self.json("explain")["errors"][0]["comm"], "\033[2J\n text=\ufffd")

    def test_follow(self):
        def sleep(seconds):
            if not news:
                raise KeyboardInterrupt
            self.error(**news.pop())

        news = [{"seq": 3}, {"seq": 2, "device": "hca1"}]
        self.error()
        with mock.patch("time.sleep", sleep):
            status, out, _ = self.softhca("explain", "hca0", "-f", "--json")
        self.assertEqual((status, [[error["seq"] for error in json.loads(line)["errors"]]
                                   for line in out.splitlines()]), (130, [[1], [3]]))
