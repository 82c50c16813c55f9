# SPDX-License-Identifier: GPL-2.0
"""What every system test stands on: a client and a server, and a kernel log that stays clean."""

import contextlib
import itertools
import os
import re
import unittest

import hosts

PROGRAMS = f"{os.environ['SOFTHCA_BUILD']}/system"
KERN_ERR, KERN_WARNING = 3, 4
# An emulated machine warns of slow timers and the like, which says nothing about a driver.
OUR_BUSINESS = re.compile(r"hca|rxe|rdma|infiniband|\bib_|nvme", re.IGNORECASE)
FRAME = re.compile(r" (\? )?[\w.]+\+0x\w+/0x")

tcp_ports = itertools.count(20000)


def complaints(kmsg, expected_report=None):
    """@expected_report matches the headline of a report whose backtrace is no complaint."""
    found = []
    in_expected = False
    while True:
        try:
            prefix, _, text = os.read(kmsg, 8192).decode().partition(";")
        except BlockingIOError:
            return found
        if expected_report and re.search(expected_report, text):
            in_expected = True
        elif "</TASK>" in text:
            in_expected = False
        elif in_expected and FRAME.match(text):
            continue
        level = int(prefix.split(",")[0]) & 7
        if level <= KERN_ERR or (level == KERN_WARNING and OUR_BUSINESS.search(text)):
            found.append(text.splitlines()[0])


class Case(unittest.TestCase):
    client = server = hosts.HERE
    link = "wire"

    def setUp(self):
        self.kmsg = kmsg = os.open("/dev/kmsg", os.O_RDONLY | os.O_NONBLOCK)
        os.lseek(kmsg, 0, os.SEEK_END)
        self.addCleanup(os.close, kmsg)
        self.addCleanup(lambda: self.assertEqual(complaints(kmsg), [], "in the kernel's log"))

    @contextlib.contextmanager
    def carried_by_link(self, at_least):
        """The counters must show that self.link, and not the other, carried that many messages."""
        ends = [self.client] if self.client is self.server else [self.client, self.server]
        before = [host.counters() for host in ends]
        yield
        used = [{name: value - start[name] for name, value in host.counters().items()}
                for host, start in zip(ends, before)]
        sent, received = used[0]["sent_pkts"], used[-1]["rcvd_pkts"]
        # The kernel's rxe, as a peer, has no such counter.
        local = sum(counts.get("local_requests", 0) for counts in used)
        if self.link == "wire":
            self.assertGreaterEqual(min(sent, received), at_least, used)
            self.assertEqual(local, 0, used)
        else:
            self.assertGreaterEqual(local, at_least, used)
            self.assertEqual(sent, 0, used)

    def start_pair(self, command, version, listening=None):
        """Start command(host, port, server) as the server and, once that listens, as the client."""
        port = next(tcp_ports)
        server = self.enterContext(self.server.start(command(self.server, port, None)))
        check = listening(port) if listening else (
            f"grep -q ':{port:04X} [0:]* 0A' /proc/net/tcp /proc/net/tcp6")
        with self.server.start(f"until {check}; do sleep 0.05; done") as waiter:
            hosts.eventually(lambda: waiter.status == 0 or server.status is not None,
                             f"{server.command} to listen")
        self.assertIsNone(server.status, server)
        client = self.client.start(command(self.client, port, self.server.addresses[version]))
        return self.enterContext(client), server

    def run_pair(self, command, version, listening=None):
        """Both must succeed. Returns the client's output, then the server's."""
        jobs = self.start_pair(command, version, listening)
        try:
            hosts.eventually(lambda: any(job.status for job in jobs)
                             or all(job.status == 0 for job in jobs), "both to end")
            self.assertFalse(any(job.status for job in jobs), "one side failed")
        except AssertionError as error:
            raise AssertionError(f"{error}\n{jobs[0]}\n{jobs[1]}") from None
        return [job.finish() for job in jobs]

    def exchange(self, version, options=""):
        """Run programs/exchange.c, and return how many requests each side made."""
        outputs = self.run_pair(
            lambda host, port, server: f"{PROGRAMS}/exchange -d {host.device} -p {port} "
            f"-a {host.addresses[version]} {options} {server or ''}", version)
        self.assertEqual(outputs[0], outputs[1])
        return int(re.fullmatch(r"verified (\d+) requests each way\n", outputs[0])[1])


class OnForcedWire(Case):
    @classmethod
    def setUpClass(cls):
        hosts.HERE.force_wire(True)
        cls.addClassCleanup(hosts.HERE.force_wire, False)


class BetweenNamespaces(Case):
    @classmethod
    def setUpClass(cls):
        cls.client, cls.server = cls.enterClassContext(hosts.namespaces())


def for_each(**variants):
    """Make one test of a method for each variant, which is a tuple of its arguments."""
    class Expander:
        def __init__(self, method):
            self.method = method

        def __set_name__(self, owner, name):
            delattr(owner, name)
            for suffix, args in variants.items():
                setattr(owner, f"{name}_{suffix}", lambda test, a=args: self.method(test, *a))

    return Expander


on_both_ip_versions = for_each(ipv4=(4,), ipv6=(6,))
