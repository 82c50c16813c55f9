# SPDX-License-Identifier: GPL-2.0
"""The peer floods this guest with junk, while two connections between them move verified data."""

import contextlib
import json
import os
import sys
import time
from pathlib import Path

import case
import hosts
from case import PROGRAMS
from jobs import LONG_ACK_TIMEOUT, SLOWDOWN

PACKETS = int(os.environ.get("FLOOD_PACKETS", 40000))
FIRST_PSN = 2**21
STOP = Path("/tmp/stop-exchanging")
# Of slab objects, of which each packet that waits is one or two. A QP's inboxes hold 6,144.
MOST_GROWTH = 15000
MOST_LOG_LINES = 5

# What each kind of junk.py is counted as, unless it finds its QP's inbox full.
COUNTERS = {"malformed": "rx_malformed", "unwanted": "rx_dropped", "corrupt": "rx_icrc_errors",
            "stale_requests": "duplicate_request", "stale_responses": "stale_responses",
            "early_requests": "out_of_sequence", "no_mads": "rx_malformed", "mads": "rcvd_pkts"}


def packets_moved():
    statistics = Path(f"/sys/class/net/{hosts.HERE.netdev}/statistics")
    return sum(int((statistics / name).read_text()) for name in ("rx_packets", "tx_packets"))


def objects_in(cache):
    moved = packets_moved()
    Path(f"/sys/kernel/slab/{cache}/shrink").write_text("1")
    objects = int(Path(f"/sys/kernel/slab/{cache}/objects").read_text().split()[0])
    if SLOWDOWN == 1:
        return objects
    # Shrinking empties KASAN's quarantine first, and then can take as long as the flood. Each
    # packet since may have left a freed object there.
    return max(0, objects - (packets_moved() - moved))


def slab_objects():
    """In the caches that a waiting packet or MAD takes from."""
    return sum(map(objects_in, ("skbuff_head_cache", "kmalloc-512", "kmalloc-1k")))


def log_lines(kmsg):
    lines = []
    while True:
        try:
            lines.append(os.read(kmsg, 8192))
        except BlockingIOError:
            return lines


class Floods(case.Case):
    @classmethod
    def setUpClass(cls):
        cls.server = hosts.peer()
        cls.pin_neighbour(cls.client, cls.server)
        cls.pin_neighbour(cls.server, cls.client)

    @classmethod
    def pin_neighbour(cls, host, other):
        """ARP and ND give up after three seconds, and the wire's queue can be longer."""
        mac = other.run(f"cat /sys/class/net/{other.netdev}/address").strip()
        for address in other.addresses.values():
            entry = f"{address} dev {host.netdev}"
            host.run(f"ip neighbour replace {entry} lladdr {mac} nud permanent")
            cls.addClassCleanup(host.run, f"ip neighbour delete {entry}")

    def connect(self, version):
        """Returns both ends of a connection that is at work, and the number of our QP."""
        # Every answer queues on the wire behind thousands of junk packets.
        jobs = self.start_pair(
            lambda host, port, server: f"SOFTHCA_SLOWDOWN={SLOWDOWN} {PROGRAMS}/exchange "
            f"-d {host.device} -p {port} -l 4096 -a {host.addresses[version]} -P {FIRST_PSN} "
            f"-T {LONG_ACK_TIMEOUT} -u {STOP} {server or ''}", version)
        jobs[0].expect(r"\.")
        qps = json.loads(self.client.run("rdma -j resource show qp type RC"))
        return jobs, max(qps, key=lambda qp: qp["pid"])["lqpn"]

    def flood(self, kind, version, qpn):
        """Returns the most slab objects that it tied up."""
        ours, theirs = self.client.addresses[version], self.server.addresses[version]
        before, most = slab_objects(), 0
        with self.server.start(f"python3 -S $SOFTHCA_SRC/tests/system/junk.py {kind} {theirs} "
                               f"{ours} {qpn} {FIRST_PSN} | {PROGRAMS}/flood {ours} "
                               f"{PACKETS}") as job:
            job.expect("flooding")
            start = time.monotonic()
            while job.status is None:
                job.read(0.25)
                most = max(most, slab_objects() - before)
            job.finish()
        print(f"{kind}: {PACKETS / (time.monotonic() - start):.0f} packets/s, "
              f"at most {most} objects more", file=sys.stderr)
        return most

    def check(self, kind, version):
        STOP.unlink(missing_ok=True)
        kmsg = os.open("/dev/kmsg", os.O_RDONLY | os.O_NONBLOCK)
        self.addCleanup(os.close, kmsg)
        (bystander, _), (target, qpn) = self.connect(version), self.connect(version)
        os.lseek(kmsg, 0, os.SEEK_END)
        before = self.client.counters()

        def counted(*names):
            now = self.client.counters()
            return sum(now[name] - before[name] for name in set(names))

        objects = slab_objects()
        most = self.flood(kind, version, qpn)
        # ib_cm queues MADs without a bound, and has to give them back.
        if kind != "mads":
            self.assertLess(most, MOST_GROWTH)
        hosts.eventually(lambda: slab_objects() - objects < MOST_GROWTH // 5, "memory to return")
        with contextlib.suppress(AssertionError):
            hosts.eventually(lambda: counted(COUNTERS[kind], "rx_dropped") >= PACKETS, "counts", 30)
        self.assertGreaterEqual(counted(COUNTERS[kind], "rx_dropped"), PACKETS,
                                (before, self.client.counters(), *map(str, target)))
        self.assertGreater(counted(COUNTERS[kind]), PACKETS // 100)
        if kind == "malformed":
            self.assertEqual(counted("rx_malformed"), PACKETS)
        self.assertLessEqual(len(lines := log_lines(kmsg)), MOST_LOG_LINES, lines[:20])

        STOP.touch()
        for job in (*bystander, *target):
            self.assertRegex(job.finish(), r"verified \d+ requests")

    @case.for_each(**{kind: (kind, 4 + index % 2 * 2) for index, kind in enumerate(COUNTERS)})
    def test_flood_of(self, kind, version):
        self.check(kind, version)

    def test_connections_can_be_made_after_a_flood_of_mads(self):
        self.flood("mads", 4, 0)
        client, _ = self.run_pair(
            lambda host, port, server: f"rping {'-c -v' if server else '-s'} -V -C 3 -p {port} "
            f"-a {self.server.addresses[4]}", 4,
            lambda port: f"rdma resource show cm_id | grep -q 'LISTEN.*:{port} '")
        self.assertEqual(client.count("ping data"), 3, client)
