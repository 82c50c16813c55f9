# SPDX-License-Identifier: GPL-2.0
"""UCX's transports, under its own benchmark. That checks no data: test_mpi.py does."""

from app import App
from case import for_each

ROUNDS = 200


class Ucx(App):
    @for_each(rc_verbs=("rc_verbs", "am_lat", "short", 8),
              ud_verbs=("ud_verbs", "am_lat", "short", 8),
              rc_verbs_put=("rc_verbs", "put_bw", "zcopy", 65536))
    def test_perftest(self, transport, test, layout, size):
        # Debian builds it with MPI, which -P 0 turns off.
        with self.carrying(ROUNDS, ROUNDS * size):
            outputs = self.run_pair(
                lambda host, port, server: f"ucx_perftest -P 0 -p {port} -d {host.device}:1 "
                f"-x {transport} -t {test} -D {layout} -s {size} -n {ROUNDS} -w 10 "
                f"{server or ''}", 4)
        self.assertRegex(outputs[0], rf"Final: +{ROUNDS} ")
        self.assertNotRegex("".join(outputs), "UCX +(ERROR|WARN)")
