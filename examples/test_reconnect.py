#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""A log that is replicated by RDMA WRITE, and tests of how it reconnects. Run it as root:

    DEVICE=hca0 python3 test_reconnect.py
"""

import os
import unittest

import pyverbs.enums as e
from pyverbs.addr import AHAttr, GlobalRoute
from pyverbs.cq import CQ
from pyverbs.device import Context
from pyverbs.mr import MR
from pyverbs.pd import PD
from pyverbs.qp import QP, QPAttr, QPCap, QPInitAttr
from pyverbs.wr import SGE, SendWR

import softhca

DEVICE = os.environ.get("DEVICE", "hca0")
ACCESS = e.IBV_ACCESS_LOCAL_WRITE | e.IBV_ACCESS_REMOTE_WRITE
ATTEMPTS = 3


class Log:
    """The application, which knows nothing of softhca. To be short, it holds both ends."""

    def __init__(self, context: Context) -> None:
        self.context, self.pd = context, PD(context)
        self.local, self.replica = MR(self.pd, 4096, ACCESS), MR(self.pd, 4096, ACCESS)
        self.length = self.reconnects = 0
        self.connect()

    def connect(self) -> None:
        self.cq = CQ(self.context, 4)
        shape = QPInitAttr(qp_type=e.IBV_QPT_RC, scq=self.cq, rcq=self.cq, cap=QPCap(1, 1))
        self.qp, self.peer = QP(self.pd, shape), QP(self.pd, shape)
        route = GlobalRoute(dgid=self.context.query_gid(1, 0), sgid_index=0)
        for qp, other in ((self.qp, self.peer), (self.peer, self.qp)):
            attr = QPAttr()
            attr.ah_attr = AHAttr(is_global=1, gr=route, port_num=1)
            attr.dest_qp_num, attr.qp_access_flags = other.qp_num, ACCESS
            attr.timeout, attr.retry_cnt = 14, 7
            qp.to_rts(attr)

    def reconnect(self) -> None:
        for old in (self.qp, self.peer, self.cq):
            old.close()
        self.connect()
        self.reconnects += 1

    def write(self, offset: int, length: int) -> bool:
        request = SendWR(opcode=e.IBV_WR_RDMA_WRITE, num_sge=1,
                         sg=[SGE(self.local.buf + offset, length, self.local.lkey)])
        request.set_wr_rdma(self.replica.rkey, self.replica.buf + offset)
        self.qp.post_send(request)
        while not (completions := self.cq.poll(1)[1]):
            os.sched_yield()
        return bool(completions[0].status == e.IBV_WC_SUCCESS)

    def append(self, record: bytes) -> None:
        self.local.write(record, len(record), self.length)
        for _ in range(ATTEMPTS):
            if self.write(self.length, len(record)):
                self.length += len(record)
                return
            self.reconnect()
        raise ConnectionError("the replica can't be reached")


class Reconnect(unittest.TestCase):
    def setUp(self) -> None:
        self.log = Log(self.enterContext(Context(name=DEVICE)))

    def replicate(self, reconnects: int) -> None:
        records = [f"record {number}\n".encode() for number in range(20)]
        for record in records:
            self.log.append(record)
        self.assertEqual(self.log.replica.read(self.log.length, 0), b"".join(records))
        self.assertEqual(self.log.reconnects, reconnects, softhca.explain(DEVICE)[-3:])

    def test_a_request_fails(self) -> None:
        with softhca.faults(DEVICE, status="RETRY_EXC_ERR@3"):
            self.replicate(reconnects=1)

    def test_the_peer_goes_silent(self) -> None:
        with softhca.faults(DEVICE, drop="100%", qp=self.log.peer.qp_num):
            self.replicate(reconnects=1)

    def test_the_qp_dies(self) -> None:
        with softhca.faults(DEVICE, fatal="qp", qp=self.log.qp.qp_num):
            self.replicate(reconnects=1)

    def test_loss_is_no_reason_to_reconnect(self) -> None:
        with softhca.faults(DEVICE, drop="5%", seed=7):
            self.replicate(reconnects=0)

    def test_it_gives_up_in_the_end(self) -> None:
        with softhca.faults(DEVICE, status="RETRY_EXC_ERR"), self.assertRaises(ConnectionError):
            self.log.append(b"lost")


if __name__ == "__main__":
    unittest.main()
