# SPDX-License-Identifier: GPL-2.0
"""Tests that hold between any client and server. A Case that inherits them says which two."""

import re

from case import for_each, on_both_ip_versions

ROUNDS = 20


def each_on_both_ip_versions(*names):
    return for_each(**{f"{name}_ipv{version}": (name, version)
                       for name in names for version in (4, 6)})


def perftest(program, version, options):
    family = "--ipv6 --ipv6-addr" if version == 6 else ""
    return lambda host, port, server: (
        f"{program} -F -d {host.device} -x {host.gid_index(version)} -p {port} {family} "
        f"{options} {server or ''}")


class StockPrograms:
    """rdma-core's examples and perftest, unmodified."""

    @each_on_both_ip_versions("rc", "uc", "ud", "srq")
    def test_pingpong(self, kind, version):
        # Their TCP side may listen on IPv4 alone; it is the GID that chooses RoCE's IP version.
        with self.carried_by_link(ROUNDS):
            outputs = self.run_pair(
                lambda host, port, server: f"ibv_{kind}_pingpong -d {host.device} -p {port} -c "
                f"-g {host.gid_index(version)} -n {ROUNDS} {server or ''}", 4)
        for output in outputs:
            self.assertIn(f"{ROUNDS} iters in", output)
            self.assertIn(self.server.addresses[version], output)
            self.assertNotIn("invalid data", output)

    @on_both_ip_versions
    def test_rping(self, version):
        with self.carried_by_link(ROUNDS):
            client, _ = self.run_pair(
                lambda host, port, server: f"rping {'-c -v' if server else '-s'} -V -C {ROUNDS} "
                f"-S 1500 -p {port} -a {self.server.addresses[version]}", version,
                lambda port: f"rdma resource show cm_id | grep -q 'LISTEN.*:{port} '")
        self.assertEqual(client.count("ping data: rdma-ping-"), ROUNDS, client)

    @each_on_both_ip_versions(*(f"{operation}_{measure}" for measure in ("bw", "lat")
                                for operation in ("send", "write", "read", "atomic")))
    def test_perftest(self, program, version):
        # In cycles, for a stall while perftest calibrates its clock makes every time infinite.
        options = f"-n {ROUNDS} {'--report-cycles' if program.endswith('_lat') else ''}"
        with self.carried_by_link(ROUNDS):
            client, _ = self.run_pair(perftest(f"ib_{program}", version, options), version)
        self.assertRegex(client, re.compile(rf"#iterations.*\n +\d+ +{ROUNDS} +\d"))


class VerifiedData:
    """Those programs check little of what arrives. programs/exchange.c checks all of it."""

    @for_each(rc_ipv4_mtu256=("rc", 4, 256), rc_ipv4_mtu1024=("rc", 4, 1024),
              rc_ipv4_mtu4096=("rc", 4, 4096), rc_ipv6_mtu1024=("rc", 6, 1024),
              rc_ipv6_mtu4096=("rc", 6, 4096), uc_ipv4=("uc", 4, 1024), uc_ipv6=("uc", 6, 4096),
              ud_ipv4=("ud", 4, 4096), ud_ipv6=("ud", 6, 4096))
    def test_every_byte(self, kind, version, mtu):
        # Nothing resends on UC, so its bursts stay small enough for any queue on the way.
        limit = "-l 12290" if kind == "uc" else ""
        with self.carried_by_link(40):
            requests = self.exchange(version, f"-t {kind} -m {mtu} -n 2 -s {mtu} {limit}")
        self.assertGreaterEqual(requests, 40)
