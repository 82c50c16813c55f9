# SPDX-License-Identifier: GPL-2.0
"""A device is removed under a running program. It runs alone, since others list the devices."""

import errno
import subprocess

import pyverbs.enums as e
from pyverbs.pd import PD

from harness import device

from .endpoint import RC, UD, Endpoint, Shape
from .host import PATIENCE, eventually
from .requests import SEND, Request
from .rig import Rig

NETDEV = "removal0"
NAME = "removal"


def shell(command):
    subprocess.run(command.split(), check=True, timeout=3 * PATIENCE)


def add_device(test):
    shell(f"ip link add {NETDEV} type dummy")
    test.addCleanup(shell, f"ip link del {NETDEV}")
    shell(f"ip link set {NETDEV} up")
    shell(f"ip address add 198.51.100.1/24 dev {NETDEV}")
    shell(f"ip address add 2001:db8:100::1/64 dev {NETDEV} nodad")
    shell(f"rdma link add {NAME} type softhca netdev {NETDEV}")
    # The link-local address, and those two.
    test.assertTrue(eventually(lambda: len(device.Device(NAME).gids) >= 3))
    return device.Device(NAME)


class Removal(Rig):
    def test_program_closes_cleanly(self):
        host = self.host(add_device(self))
        a = Endpoint(host, Shape(RC))
        datagram = Endpoint(host, Shape(UD, srq=host.srq()))
        a.connect(a)
        datagram.connect(datagram)
        self.deliver(a, a)
        window = host.window(e.IBV_MW_TYPE_1)
        # It waits for a receive, so a timer is running.
        a.post(Request(SEND))

        shell(f"rdma link del {NAME}")
        self.assertIn(e.IBV_EVENT_DEVICE_FATAL, iter(lambda: host.next_event(0), None))
        with self.refused(errno.EIO):
            PD(host.context)
        for each in (window, datagram.address.ah, a.qp, datagram.qp, datagram.shape.srq,
                     a.send_cq, host.regions[0].mr, host.pd):
            each.close()
        self.deliver(*self.pair())
