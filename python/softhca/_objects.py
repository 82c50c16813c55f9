# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The libibverbs structure behind a pyverbs object, which pyverbs shows only to Cython."""

import ctypes
import gc
from ctypes import c_int, c_size_t, c_uint32, c_void_p
from typing import Protocol, Self

from ._library import lib

WORD = ctypes.sizeof(c_void_p)


# pyverbs has no type annotations. These say what we need of its classes.
class Context(Protocol):
    """A pyverbs.device.Context."""

    @property
    def cmd_fd(self) -> int: ...


class PD(Protocol):
    """A pyverbs.pd.PD."""

    @property
    def handle(self) -> int: ...


class MR(Protocol):
    """A pyverbs.mr.MR, or one of a subclass such as DmaBufMR."""

    @property
    def handle(self) -> int: ...
    @property
    def length(self) -> int: ...
    @property
    def lkey(self) -> int: ...
    @property
    def rkey(self) -> int: ...
    def close(self) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, kind: object, error: object, traceback: object, /) -> object: ...


class CQ(Protocol):
    """A pyverbs.cq.CQ or CQEX."""

    def close(self) -> None: ...


class QP(Protocol):
    """A pyverbs.qp.QP or QPEx."""

    @property
    def qp_num(self) -> int: ...


# The starts of the structures in <infiniband/verbs.h>.
class IbvContext(ctypes.Structure):
    _fields_ = [("device", c_void_p), ("ops", c_void_p * 32), ("cmd_fd", c_int)]


class IbvPd(ctypes.Structure):
    _fields_ = [("context", c_void_p), ("handle", c_uint32)]


class IbvMr(ctypes.Structure):
    _fields_ = [("context", c_void_p), ("pd", c_void_p), ("addr", c_void_p), ("length", c_size_t),
                ("handle", c_uint32), ("lkey", c_uint32), ("rkey", c_uint32)]


class IbvCq(ctypes.Structure):
    _fields_ = [("pointers", c_void_p * 3), ("handle", c_uint32), ("cqe", c_int)]


class IbvQp(ctypes.Structure):
    _fields_ = [("pointers", c_void_p * 6), ("handle", c_uint32), ("qp_num", c_uint32)]


def is_a(wrapper: object, class_name: str) -> bool:
    return any(f"{cls.__module__}.{cls.__name__}" == class_name for cls in type(wrapper).__mro__)


def address(wrapper: object, class_name: str, layout: type[ctypes.Structure], *shown: str) -> int:
    """
    Of the fields that a pyverbs class adds to its base, the first that is no Python object
    points to the structure. Its fields `shown` must agree with the properties of those names.
    """
    for cls in type(wrapper).__mro__:
        if f"{cls.__module__}.{cls.__name__}" == class_name:
            break
    else:
        raise TypeError(f"wanted a {class_name}, not {type(wrapper).__name__}")

    objects = {id(each) for each in gc.get_referents(wrapper)}
    words = (c_size_t.from_address(id(wrapper) + offset).value
             for offset in range(cls.__bases__[0].__basicsize__, cls.__basicsize__, WORD))
    pointer = next((word for word in words if word not in objects), 0)
    # The properties of a closed object would crash.
    if not pointer:
        raise ValueError(f"the {cls.__name__} is closed")
    structure = layout.from_address(pointer)
    if any(getattr(structure, name) != getattr(wrapper, name) for name in shown):
        raise RuntimeError(f"this version of pyverbs lays {class_name} out in an unknown way")
    return pointer


def ibv_context(context: Context) -> int:
    return address(context, "pyverbs.device.Context", IbvContext, "cmd_fd")


def ibv_pd(pd: PD) -> int:
    return address(pd, "pyverbs.pd.PD", IbvPd, "handle")


def ibv_mr(mr: MR) -> int:
    return address(mr, "pyverbs.mr.MR", IbvMr, "length", "handle", "lkey", "rkey")


def ibv_cq_ex(cq: CQ) -> int:
    return address(cq, "pyverbs.cq.CQEX", IbvCq)


def ibv_cq(cq: CQ) -> int:
    """An extended CQ starts with a plain one."""
    if is_a(cq, "pyverbs.cq.CQEX"):
        return ibv_cq_ex(cq)
    return address(cq, "pyverbs.cq.CQ", IbvCq, "cqe")


def ibv_qp(qp: QP) -> int:
    return address(qp, "pyverbs.qp.QP", IbvQp, "qp_num")


def ibv_qp_ex(qp: QP) -> int:
    """An extended QP starts with a plain one, and only the pointer to that is cleared on close."""
    if not is_a(qp, "pyverbs.qp.QPEx"):
        raise TypeError(f"wanted a pyverbs.qp.QPEx, not {type(qp).__name__}")
    return ibv_qp(qp)


def is_supported(context: Context) -> bool:
    """Whether the context's device has direct verbs. A drop-in device hasn't."""
    return bool(lib.softhcadv_is_supported(IbvContext.from_address(ibv_context(context)).device))
