# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Faults and strict mode: between the words that people write and those of the driver."""

from . import sizes, values
from .cgroupfs import Mounts
from .driver import Row
from .errors import Failure, UsageError

# Those that happen at a rate, or to the Nth.
COUNTED = ("drop", "duplicate", "reorder", "delay", "corrupt", "rnr", "status", "overrun", "create",
           "register")
CHOICES = {"fatal": ("qp", "device"), "port": ("down",)}
LISTS = {"opcode": ("send", "write", "read", "cmp_swap", "fetch_add", "flush", "atomic_write",
                    "read_response", "ack", "atomic_ack"),
         "type": ("rc", "uc", "ud", "xrc")}
NUMBERS = {"qp": (1, (1 << 24) - 1), "seed": (0, (1 << 32) - 1)}
FAULTS = (*COUNTED, *CHOICES)
FAULT_KEYS = (*FAULTS, "delay_by", "qp", "cgroup", *LISTS, "seed")

# enum ibv_wc_status, but for success and a flush, which are no errors of a request's own.
STATUSES = {code: f"{name}_ERR" for code, name in enumerate(
    "- LOC_LEN LOC_QP_OP LOC_EEC_OP LOC_PROT - MW_BIND BAD_RESP LOC_ACCESS REM_INV_REQ REM_ACCESS "
    "REM_OP RETRY_EXC RNR_RETRY_EXC LOC_RDD_VIOL REM_INV_RD_REQ REM_ABORT INV_EECN INV_EEC_STATE "
    "FATAL RESP_TIMEOUT GENERAL".split()) if name != "-"}
GENERAL_ERR = 21

LIMITS = {**dict.fromkeys(("max_pd", "max_qp", "max_cq", "max_srq"), 1 << 17),
          **dict.fromkeys(("max_mr", "max_mw", "max_ah"), 1 << 20),
          "max_qp_wr": 32767, "max_srq_wr": 32767, "max_cqe": (1 << 22) - 1, "max_sge": 32,
          "max_inline": 1024, "max_rd_atomic": 128, "max_mr_size": 1 << 44}
STRICT_KEYS = ("late", *LIMITS)
DEFAULT_LATE = "1ms"
# Ours, and the driver's.
TIMES = {"delay_by": "delay_us", "late": "late_us"}


def refusal(key: str, text: str, valid: str) -> UsageError:
    return UsageError(f"'{key}={text}' is not valid: {key} takes {valid}")


def pairs(words: list[str], keys: tuple[str, ...], switches: str) -> Row:
    found: Row = {}
    for word in words:
        key, _, text = word.partition("=")
        key = key.lower()
        if key not in keys:
            raise UsageError(f"'{word}' is not a setting: write {switches}, or KEY=VALUE with one "
                             f"of {', '.join(keys)}")
        if key in found:
            raise UsageError(f"{key} is given twice")
        found[key] = text
    return found


def ranged(key: str, text: str, least: int, most: int) -> str:
    number = values.number(text)
    if number is None or not least <= number <= most:
        raise refusal(key, text, f"a whole number from {least} to {most}")
    return str(number)


def time(key: str, text: str, most_seconds: int) -> Row:
    count = values.microseconds(text)
    if not count or count > most_seconds * values.MILLION:
        raise refusal(key, text, f"a time from 1us to {most_seconds}s, such as 250us, 5ms or 0.5s")
    return {TIMES[key]: str(count)}


def status(text: str) -> Row:
    if when := values.when(text):
        return {"status": when}
    name, at, rest = text.partition("@")
    codes = [code for code, each in STATUSES.items()
             if each == name.upper().removeprefix("IBV_WC_")]
    when = values.when(rest if at else "100%") or values.when(at + rest)
    if not codes or not when:
        raise refusal("status", text, "NAME for every request, NAME@3 for the third or NAME@5% "
                      f"for a share, with one of {', '.join(STATUSES.values())}")
    return {"status": when, "status_code": str(codes[0])}


def cgroup(text: str) -> str:
    if text.isascii() and text.isdigit():
        return ranged("cgroup", text, 1, (1 << 64) - 1)
    try:
        return str(Mounts().id_of(text))
    except Failure as failure:
        raise UsageError(f"{failure}; cgroup takes a directory such as /sys/fs/cgroup/tenant"
                         ) from None


def one_fault(key: str, text: str) -> Row:
    if key == "status":
        return status(text)
    if key == "delay_by":
        return time(key, text, 10)
    if key == "cgroup":
        return {key: cgroup(text)}
    if key in NUMBERS:
        return {key: ranged(key, text, *NUMBERS[key])}
    if key in CHOICES:
        if text.lower() not in CHOICES[key]:
            raise refusal(key, text, " or ".join(CHOICES[key]))
        return {key: text.lower()}
    if key in LISTS:
        names = {name.strip() for name in text.lower().split(",")}
        if not names.issubset(LISTS[key]):
            raise refusal(key, text, f"one or more of {','.join(LISTS[key])}")
        return {key: ",".join(name for name in LISTS[key] if name in names)}
    if when := values.when(text):
        return {key: when}
    raise refusal(key, text, "a rate from 0% to 100% in steps of 0.0001%, such as 5%, or @N for "
                  "only the Nth, such as @3")


def parse_faults(words: list[str]) -> Row:
    if [word.lower() for word in words] == ["off"]:
        return {}
    given = pairs(words, FAULT_KEYS, "off by itself")
    parsed = {key: value for pair in given.items() for key, value in one_fault(*pair).items()}
    if given.keys().isdisjoint(FAULTS):
        raise UsageError("these settings replace the earlier ones, and name no fault: add one of "
                         + ", ".join(FAULTS))
    return parsed


def limit(key: str, text: str) -> str:
    if key != "max_mr_size":
        return ranged(key, text, int(key != "max_inline"), LIMITS[key])
    try:
        if 0 < (size := sizes.parse(text)) <= LIMITS[key]:
            return str(size)
    except UsageError:
        pass
    raise refusal(key, text, f"a size from 1 to {sizes.show(LIMITS[key])}, such as 64M")


def parse_strict(words: list[str]) -> Row:
    switches = {word.lower() for word in words} & {"on", "off"}
    given = pairs([word for word in words if word.lower() not in switches], STRICT_KEYS, "on, off")
    late = given.pop("late", DEFAULT_LATE if "on" in switches else None)
    if late is not None and "off" in switches:
        raise UsageError("off goes with neither on nor late, which turn strict mode on")
    return {**({} if late is None else time("late", late, 1)),
            **{key: limit(key, text) for key, text in given.items()}}


def show(row: Row) -> Row:
    """The driver's settings, as they can be given again."""
    shown = {}
    ours = {theirs: key for key, theirs in TIMES.items()}
    for key, value in row.items():
        if key == "status":
            name = STATUSES[int(row.get("status_code", GENERAL_ERR))]
            shown[key] = f"{name}@{values.show_when(value).removeprefix('@')}".removesuffix("@100%")
        elif key in COUNTED:
            shown[key] = values.show_when(value)
        elif key in ours:
            shown[ours[key]] = values.show_microseconds(int(value))
        elif key != "status_code":
            shown[key] = value
    return shown


def as_text(row: Row) -> str:
    return " ".join(f"{key}={value}" for key, value in show(row).items()) or "off"


def as_json(row: Row) -> dict[str, object]:
    return {key: int(value) if value.isdigit() else value for key, value in show(row).items()}
