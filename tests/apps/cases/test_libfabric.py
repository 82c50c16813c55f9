# SPDX-License-Identifier: GPL-2.0
"""libfabric's verbs provider, alone and under its two layers for reliable datagrams."""

import re

from app import KIB, MIB, App
from case import for_each

ROUNDS = 10


class Libfabric(App):
    @for_each(msg=("verbs", "msg", "1m", MIB), dgram=("verbs", "dgram", "4k", 4 * KIB),
              rxm=("verbs;ofi_rxm", "rdm", "1m", MIB))
    def test_pingpong(self, provider, endpoint, longest, size):
        # -c checks every byte.
        with self.carrying(4 * ROUNDS, size * ROUNDS):
            outputs = self.run_pair(
                lambda host, port, server: f"fi_pingpong -p '{provider}' -e {endpoint} -c "
                f"-I {ROUNDS} {f'-P {port} {server}' if server else f'-B {port}'}", 4)
        for output in outputs:
            self.assertRegex(output, re.compile(rf"^{longest} +{ROUNDS} +={ROUNDS} ", re.M))
