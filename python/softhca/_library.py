# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""<infiniband/softhcadv.h>, for ctypes."""

import ctypes
import os
from ctypes import POINTER, c_bool, c_int, c_uint32, c_uint64, c_void_p

EXPORT_WHOLE_MR = 1 << 0
EXPORT_OUTLIVE_OWNER = 1 << 1
ARM_MANY_USES = 1 << 0
ARM_ZERO_BASED = 1 << 1
WC_KEY_END = 135


class ExportAttr(ctypes.Structure):
    _fields_ = [("comp_mask", c_uint64), ("offset", c_uint64), ("length", c_uint64),
                ("access", c_uint32), ("flags", c_uint32), ("reserved", c_uint64 * 4)]


class RevokeEvent(ctypes.Structure):
    _fields_ = [("reason", c_uint32), ("reserved", c_uint32 * 7)]


class TicketAttr(ctypes.Structure):
    _fields_ = [("comp_mask", c_uint64), ("cq", c_void_p), ("reserved", c_uint64 * 6)]


class ArmAttr(ctypes.Structure):
    _fields_ = [("comp_mask", c_uint64), ("end_wr_id", c_uint64), ("addr", c_uint64),
                ("length", c_uint64), ("lease_ns", c_uint64), ("access", c_uint32),
                ("flags", c_uint32), ("mr", c_void_p), ("reserved", c_uint64 * 5)]


class RawKeyEnd(ctypes.Structure):
    _fields_ = [("comp_mask", c_uint64), ("wr_id", c_uint64), ("rkey", c_uint32),
                ("reason", c_uint32), ("qp_num", c_uint32), ("byte_len", c_uint32),
                ("reserved", c_uint64 * 4)]


try:
    lib = ctypes.CDLL("libsofthca.so.1", use_errno=True)
except OSError as error:
    raise ImportError(f"softhca's provider isn't installed: {error}") from error

lib.softhcadv_is_supported.argtypes = [c_void_p]
lib.softhcadv_is_supported.restype = c_bool
lib.softhcadv_export_mr.argtypes = [c_void_p, POINTER(ExportAttr)]
lib.softhcadv_revoke_export.argtypes = [c_void_p, c_int]
lib.softhcadv_revoke_all_exports.argtypes = [c_void_p]
lib.softhcadv_watch_mr.argtypes = [c_void_p]
lib.softhcadv_create_ticket.argtypes = [c_void_p, POINTER(TicketAttr)]
lib.softhcadv_create_ticket.restype = c_void_p
lib.softhcadv_destroy_ticket.argtypes = [c_void_p]
lib.softhcadv_arm_ticket.argtypes = [c_void_p, POINTER(ArmAttr), POINTER(c_uint32)]
lib.softhcadv_wr_arm_ticket.argtypes = [c_void_p, c_void_p, POINTER(ArmAttr), POINTER(c_uint32)]
lib.softhcadv_extend_key.argtypes = [c_void_p, c_uint32, c_uint64]
lib.softhcadv_revoke_key.argtypes = [c_void_p, c_uint32]
lib.softhcadv_fence_mr.argtypes = [c_void_p]
lib.softhcadv_wc_read_key_end.argtypes = [c_void_p, POINTER(RawKeyEnd)]
lib.softhcadv_wc_read_key_end.restype = c_bool
lib.softhcadv_tolerate_bad_keys.argtypes = [c_void_p]


def check(status: int) -> None:
    if status:
        raise OSError(status, os.strerror(status))


def descriptor(result: int) -> int:
    if result < 0:
        check(ctypes.get_errno())
    return result


def unsigned(name: str, value: int, bits: int) -> int:
    """ctypes would cut the value down to size, and so grant something that wasn't meant."""
    if not 0 <= value < 1 << bits:
        raise OverflowError(f"{name} is {value}, which is no unsigned number of {bits} bits")
    return value
