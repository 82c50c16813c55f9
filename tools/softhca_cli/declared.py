# SPDX-License-Identifier: GPL-2.0
"""The file in which devices are declared."""

from .errors import Failure

FILE = "/etc/softhca/devices.conf"
TYPES = ("softhca", "rxe")
# IB_DEVICE_NAME_MAX and IFNAMSIZ, less the NUL.
LONGEST_NAME = 63
LONGEST_INTERFACE = 15
FORM = "write NAME INTERFACE, such as: hca0 eth0"


class Device:
    def __init__(self, place: str, name: str, interface: str, kind: str = TYPES[0]) -> None:
        self.place = place
        self.name = name
        self.interface = interface
        self.kind = kind


def check_name(what: str, word: str, longest: int) -> None:
    """Stricter than the kernel, so that a stray comma or quote is named and not waited for."""
    for char in word:
        if not (char.isascii() and char.isalnum() or char in "_-.+@"):
            shown = f"'{char}'" if char.isprintable() else f"U+{ord(char):04X}"
            raise Failure(f"the {what} '{word}' has {shown} in it; {FORM}")
    if word[0] in "-.":
        raise Failure(f"the {what} '{word}' starts with '{word[0]}'")
    if len(word) > longest:
        raise Failure(f"the {what} '{word}' is longer than {longest} characters")


def parse_line(place: str, words: list[str], earlier: list[Device]) -> Device:
    if len(words) < 2:
        raise Failure(f"'{words[0]}' is only one word; {FORM}")
    if len(words) > 3:
        raise Failure(f"'{' '.join(words)}' is too many words; {FORM}")
    device = Device(place, *words)
    check_name("name", device.name, LONGEST_NAME)
    check_name("interface", device.interface, LONGEST_INTERFACE)
    if device.kind not in TYPES:
        raise Failure(f"'{device.kind}' is not a type: write softhca, rxe or nothing")
    if device.name.startswith("rxe") and device.kind != "rxe":
        raise Failure(f"the stock rxe provider would claim a device called '{device.name}': "
                      "choose another name, or add the type rxe")
    for other in earlier:
        if other.name == device.name:
            raise Failure(f"'{device.name}' is declared already, at {other.place}")
        if other.interface == device.interface:
            raise Failure(f"'{device.interface}' has a device already, at {other.place}")
    return device


def read(path: str) -> tuple[list[Device], list[str]]:
    """The good lines, and a complaint for each bad one, so that it spoils no other."""
    # A comment may be in any encoding.
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        text = file.read()
    if "\0" in text:
        return [], [f"{path} is not plain text: save it as UTF-8"]
    devices: list[Device] = []
    complaints = []
    for number, line in enumerate(text.split("\n"), 1):
        if words := line.partition("#")[0].split():
            try:
                devices.append(parse_line(f"{path}:{number}", words, devices))
            except Failure as failure:
                complaints.append(f"{path}:{number}: {failure}")
    return devices, complaints
