# SPDX-License-Identifier: GPL-2.0
"""The base of our test cases: two programs on one device."""

import contextlib
import unittest
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pyverbs.enums as e
from pyverbs.pyverbs_error import PyverbsRDMAError

from harness import device

from .endpoint import RC, UD, Endpoint, Shape
from .host import Host
from .memory import Span, expect_bytes
from .requests import SEND, Request


class Rig(unittest.TestCase):
    """
    A test ends by checking that nothing happened beyond what it looked for:
    no completion or event is left over, and no other byte has changed.
    """

    qp_type = RC
    builders = False

    def setUp(self) -> None:
        self.near = self.host(device.find())
        self.far = self.host(device.find())
        self.endpoints: list[Endpoint] = []

    def tearDown(self) -> None:
        for endpoint in self.endpoints:
            endpoint.expect_idle(0)
        for host in (self.near, self.far):
            host.expect_no_event(0)
            for region in host.regions:
                region.memory.check()

    def host(self, dev: device.Device) -> Host:
        host = Host(dev)
        self.addCleanup(host.close)
        return host

    def endpoint(self, host: Host, **shape: Any) -> Endpoint:
        self.endpoints.append(Endpoint(host, replace(Shape(self.qp_type, self.builders), **shape)))
        return self.endpoints[-1]

    def pair(self, qp_type: int | None = None, *, near: dict[str, Any] | None = None,
             far: dict[str, Any] | None = None, **connection: Any) -> tuple[Endpoint, Endpoint]:
        """Two QPs in RTS. `near` and `far` change their shapes, the rest their attributes."""
        qp_type = qp_type or self.qp_type
        a = self.endpoint(self.near, qp_type=qp_type, **(near or {}))
        b = self.endpoint(self.far, qp_type=qp_type, **(far or {}))
        a.connect(b, **connection)
        b.connect(a, **connection)
        return a, b

    def expect_message(self, receiver: Endpoint, wr_id: int, into: Span, data: bytes) -> None:
        """The receive `wr_id` completes next, with `data` after any room for a GRH."""
        receiver.received(wr_id, byte_len=receiver.headroom + len(data),
                          wc_flags=e.IBV_WC_GRH if receiver.shape.qp_type == UD else 0)
        into.at(0, receiver.headroom).allow_any()
        expect_bytes(into.at(receiver.headroom, len(data)), data)

    def deliver(self, sender: Endpoint, receiver: Endpoint, length: int = 100) -> None:
        """A message gets through. So whatever `sender` posted earlier has arrived or is lost."""
        source = sender.host.region(length, pd=sender.shape.pd)
        into = receiver.host.region(receiver.headroom + length, pd=receiver.shape.pd)
        wr_id = receiver.receive(into)
        sender.run(Request(SEND, source))
        self.expect_message(receiver, wr_id, into, source.data)

    @contextlib.contextmanager
    def refused(self, *errnos: int) -> Iterator[None]:
        with self.assertRaises(PyverbsRDMAError) as caught:
            yield
        self.assertIn(caught.exception.error_code, errnos, caught.exception)
