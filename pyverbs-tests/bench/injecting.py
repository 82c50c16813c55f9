# SPDX-License-Identifier: GPL-2.0
"""The base of the tests of faults and captures, which choose their link."""

import contextlib
import os
import subprocess

import pyverbs.enums as e
from pyverbs.cq import CQ
from pyverbs.qp import QP, QPAttr, QPCap, QPInitAttrEx
from pyverbs.srq import SRQ, SrqInitAttrEx
from pyverbs.xrcd import XRCD, XRCDInitAttr

import softhca
from harness import device
from own.endpoint import CONNECTION, next_completion
from own.host import eventually
from own.rig import Rig


def command(*words, **options):
    return subprocess.run(["softhca", *words], capture_output=True, text=True, **options)


class Xrc:
    """An XRC sender in one context, connected to a target in another."""

    def __init__(self, near, far):
        self.cq = CQ(near.context, 4)
        self.qp = QP(near.context, QPInitAttrEx(
            qp_type=e.IBV_QPT_XRC_SEND, comp_mask=e.IBV_QP_INIT_ATTR_PD, pd=near.pd, scq=self.cq,
            cap=QPCap(max_recv_wr=0, max_recv_sge=0)))
        xrcd = far.keep(XRCD(far.context, XRCDInitAttr(
            e.IBV_XRCD_INIT_ATTR_FD | e.IBV_XRCD_INIT_ATTR_OFLAGS, os.O_CREAT, -1)))
        target = far.keep(QP(far.context, QPInitAttrEx(
            qp_type=e.IBV_QPT_XRC_RECV, comp_mask=e.IBV_QP_INIT_ATTR_XRCD, xrcd=xrcd)))
        shape = SrqInitAttrEx(max_wr=4)
        shape.srq_type, shape.pd, shape.xrcd = e.IBV_SRQT_XRC, far.pd, xrcd
        shape.cq = far.keep(CQ(far.context, 4))
        shape.comp_mask = (e.IBV_SRQ_INIT_ATTR_TYPE | e.IBV_SRQ_INIT_ATTR_PD
                           | e.IBV_SRQ_INIT_ATTR_CQ | e.IBV_SRQ_INIT_ATTR_XRCD)
        self.qpns = self.qp.qp_num, target.qp_num
        self.srqn = far.keep(SRQ(far.context, shape)).get_srq_num()
        for qp, peer in ((target, self.qp), (self.qp, target)):
            attr = QPAttr()
            for name, value in CONNECTION.items():
                setattr(attr, name, value)
            attr.ah_attr, attr.dest_qp_num = near.path(), peer.qp_num
            qp.to_rts(attr)

    def status_of(self, request):
        wr = request.send_wr()
        wr.set_qp_type_xrc(self.srqn)
        self.qp.post_send(wr)
        return next_completion(self.cq).status


class InjectingRig(Rig):
    wire = False

    def setUp(self):
        self.device = device.find()
        self.enterContext(self.device.forced_onto_wire(self.wire))
        # Whatever a test leaves set is undone.
        self.enterContext(softhca.faults(self.device.name))
        super().setUp()

    @contextlib.contextmanager
    def counting(self, counter, count):
        """The block raises the counter by `count`, or if that is None, by at least one."""
        def rise():
            return self.device.counter(counter) - before

        before = self.device.counter(counter)
        yield rise
        self.assertTrue(eventually(lambda: rise() > 0 if count is None else rise() == count),
                        f"{counter} rose by {rise()}, not by {count}")

    @contextlib.contextmanager
    def injecting(self, kind, count, *lines, **settings):
        with (self.counting(f"injected_{kind}", count) as rise,
              softhca.faults(self.near.context, *lines, **settings)):
            yield rise
