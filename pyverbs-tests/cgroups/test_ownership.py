# SPDX-License-Identifier: GPL-2.0
"""The rule of ownership, for the objects of plain verbs."""

from . import ownership


class Context(ownership.Ownership):
    kind, needs, count = "context", (), 16


class Pd(ownership.Ownership):
    kind, needs = "pd", ("context",)


class Cq(ownership.Ownership):
    kind, needs, count = "cq", ("context",), 8


class Qp(ownership.Ownership):
    kind, needs, count = "qp", ("context", "pd", "cq"), 4


class Srq(ownership.Ownership):
    kind, count = "srq", 8


class Ah(ownership.Ownership):
    kind = "ah"
