# SPDX-License-Identifier: GPL-2.0
"""What shows on a device of one's own: its counter, and its removal. So this runs alone."""

import errno

import softhca
from pyverbs.cq import CQ

from harness import device

from .endpoint import Endpoint, Shape
from .memory import REMOTE_ACCESS
from .requests import READ, WRITE, Request
from .test_removal import shell
from .tickets import DENIED, HOUR, LONG, TicketRig

NETDEV = "tickets0"
NAME = "tickets"


class Devices(TicketRig):
    def test_refusals_are_counted(self):
        def refused():
            counters = device.find().port / "hw_counters"
            (counters / "lifespan").write_text("0")
            return int((counters / "refused_requests").read_text())

        before = refused()
        a, _ = self.tolerant_pair()
        for opcode in (WRITE, READ):
            a.run(self.request(opcode, self.buffer(LONG)), DENIED)
        a.run(Request(WRITE, (), self.buffer(0)))
        self.assertEqual(refused() - before, 2)

    def test_removal_under_a_live_lease(self):
        shell(f"ip link add {NETDEV} up type dummy")
        self.addCleanup(shell, f"ip link del {NETDEV}")
        shell(f"rdma link add {NAME} type softhca netdev {NETDEV}")
        host = self.host(device.Device(NAME))
        region, endpoint, cq = host.region(8), Endpoint(host, Shape()), CQ(host.context, 4)
        first, second = (self.enterContext(softhca.Ticket(host.pd, cq)) for _ in range(2))
        arguments = region.mr, region.addr, 8, REMOTE_ACCESS
        rkey = first.arm(*arguments, lease_ns=HOUR)

        shell(f"rdma link del {NAME}")
        for call in (lambda: softhca.Ticket(host.pd, cq), lambda: second.arm(*arguments),
                     lambda: first.extend(rkey, 0), lambda: first.revoke(rkey),
                     lambda: softhca.fence_mr(region.mr),
                     lambda: softhca.tolerate_bad_keys(endpoint.qp)):
            with self.fails(errno.EIO):
                call()
        first.close()
        host.close()
        self.assertRaises(ValueError, second.revoke, rkey)
