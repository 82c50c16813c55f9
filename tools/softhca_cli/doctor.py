# SPDX-License-Identifier: GPL-2.0
"""softhca doctor"""

import os
import resource
from collections.abc import Iterator

from . import declared, driver, libibverbs, output, sizes, system
from .errors import Failure, UsageError

HELP = """\
usage: softhca doctor [DEVICE] [--json]

Say why a device isn't usable, and what to do about it. It changes nothing. Run it
as the user, and in the container, whose program fails.

The status is 1 if there is a problem, and 0 if there are only warnings, or none.

  --json  print the findings as JSON
"""
OPTIONS = ["json"]

OK, WARNING, PROBLEM = "ok", "warning", "problem"
# A grade, what was found, and the remedy.
Findings = Iterator[tuple[str, str, str]]

SECURE_BOOT = "/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"
ENROL = "mokutil --import /var/lib/dkms/mok.pub"
ROCE_PORT = 4791
CAP_IPC_LOCK = 14
IFF_UP = 1
# Below the first, even small programs fail. Below the second, MPI and UCX do.
MEMLOCK_NEEDED = 1 << 20
MEMLOCK_WANTED = 64 << 20


def signature_rule() -> str | None:
    """Why the kernel takes only signed modules, if it does."""
    # The variable is four bytes of attributes, then its value.
    if system.data(SECURE_BOOT)[4:] == b"\1":
        return "Secure Boot is on"
    lockdown = system.text("/sys/kernel/security/lockdown")
    if lockdown and "[none]" not in lockdown:
        return "the kernel is locked down, as under Secure Boot"
    if system.text("/sys/module/module/parameters/sig_enforce") == "Y":
        return "the kernel enforces module signatures, as under Secure Boot"
    return None


def module() -> Findings:
    release = os.uname().release
    loaded = system.exists("/sys/module/softhca")
    try:
        installed, signer = system.run("modinfo", "-Fsigner", "softhca")
    except Failure:
        installed, signer = False, ""
    rule = signature_rule()
    if installed and rule and not signer:
        yield (WARNING if loaded else PROBLEM,
               f"{rule}, and the softhca module is unsigned, so the kernel refuses to load it",
               f"install openssl, have DKMS build the module again, run '{ENROL}', and reboot")
    elif loaded:
        yield OK, "the softhca module is loaded", ""
    elif not installed:
        yield (PROBLEM, f"the softhca module is not installed for Linux {release}",
               f"install softhca-dkms and linux-headers-{release}; it is built for 6.12 and 7.3")
    elif rule:
        yield (WARNING, f"{rule}: the softhca module loads only if its key, '{signer}', is trusted",
               f"if 'modprobe softhca' says that the key was rejected, run '{ENROL}', and reboot")
    else:
        yield OK, "the softhca module is installed, and loads with its first device", ""


def rivals(devices: list[str]) -> Findings:
    sockets = [line.split() for name in ("udp", "udp6")
               for line in system.text(f"/proc/net/{name}").splitlines()]
    if system.stock_rxe_is_loaded():
        yield (WARNING if devices else PROBLEM,
               f"the kernel's rxe is loaded: it competes for UDP port {ROCE_PORT}, and keeps the "
               "drop-in from loading",
               "delete its devices with 'rdma link del', then run: rmmod rdma_rxe")
    elif not devices and any(words[1].endswith(f":{ROCE_PORT:04X}") for words in sockets):
        yield (PROBLEM, f"something else has UDP port {ROCE_PORT}, which a device needs",
               f"find it with: ss -ulpn sport = {ROCE_PORT}")


def provider_fault(library: str, name: str) -> tuple[str, str] | None:
    wanted = libibverbs.interface(library)
    found = libibverbs.providers(library, name)
    package = "ibverbs-providers" if name == "rxe" else "libsofthca1"
    if not found:
        return (f"there is no provider: libibverbs finds no lib{name}-rdmav{wanted}.so",
                f"install {package}; a container needs it too")
    path = next((path for path in found if path.endswith(f"-rdmav{wanted}.so")), found[0])
    built_for = libibverbs.interface(path) or "unknown"
    if built_for != wanted or not path.endswith(f"-rdmav{wanted}.so"):
        return (f"the provider is for another rdma-core: {path} doesn't fit {library}, which "
                f"wants lib{name}-rdmav{wanted}.so, built for its interface {wanted}",
                f"build {package} against the source of the installed rdma-core")
    if not libibverbs.is_told_of(library, name):
        return ("there is no provider in use: it is installed, but libibverbs is not told of it",
                f"echo 'driver {name}' > {libibverbs.configuration(library)}/{name}.driver")
    return None


def node_fault(device: str) -> tuple[str, str] | None:
    verbs = "/sys/class/infiniband_verbs"
    node = next((f"/dev/infiniband/{name}" for name in system.listing(verbs)
                 if system.text(f"{verbs}/{name}/ibdev") == device), None)
    if not node:
        return (f"{device} has no verbs node: ib_uverbs could not make one",
                f"rdma link delete {device}, and add it again")
    if not system.exists(node):
        return f"{node}, the node of {device}, is missing", "give the container /dev/infiniband"
    if not os.access(system.ROOT + node, os.R_OK | os.W_OK):
        return (f"you have no permission to open {node}, the node of {device}",
                "the kernel makes it with mode 0666: look for a udev rule that changes that")
    return None


def verbs(devices: list[str]) -> Findings:
    library = libibverbs.locate()
    if not library:
        yield PROBLEM, "there is no provider, nor libibverbs itself", "install libsofthca1"
        return
    if not devices:
        fault = provider_fault(library, "softhca")
        yield (PROBLEM, *fault) if fault else (OK, "the provider fits libibverbs", "")
        return
    errors = libibverbs.try_devices(devices)
    for device in devices:
        if errors.get(device) == 0:
            yield OK, f"libibverbs opens {device}", ""
            continue
        name = "rxe" if device.startswith("rxe") else "softhca"
        cause = os.strerror(errors[device]) if device in errors else "no provider claims it"
        faults = [node_fault(device), None if device in errors else provider_fault(library, name)]
        for what, remedy in list(filter(None, faults)) or [
                (cause, "check that the module and the provider are of one version")]:
            yield PROBLEM, f"libibverbs can't open {device}: {what}", remedy


def is_up(interface: str) -> bool:
    return bool(int(system.text(f"/sys/class/net/{interface}/flags") or "0", 16) & IFF_UP)


def port(device: str) -> Findings:
    interface = system.interface_of(device)
    table = system.device_file(device, "ports/1/gids")
    gids = (system.text(f"{table}/{index}") for index in sorted(system.listing(table), key=int))
    # There is a link-local GID even without any address. An unused entry is zeros, or unreadable.
    has_address = any(gid.strip("0:") and not gid.startswith("fe80:") for gid in gids)
    active = system.text(system.device_file(device, "ports/1/state")).endswith("ACTIVE")
    if not system.has_interface(interface):
        yield (WARNING, f"{device} is on {interface}, which is in another network namespace",
               "run this there too")
    elif not is_up(interface):
        yield PROBLEM, f"{device} is on {interface}, which is down", f"ip link set {interface} up"
    elif not active:
        yield (PROBLEM, f"{device} is on {interface}, which has no carrier",
               "check its cable, or its peer")
    if not has_address:
        yield (PROBLEM, f"{device} has no address: {interface} has no IP address, or only a "
               "link-local one", f"ip address add ADDRESS/PREFIX dev {interface}")
    elif active:
        yield OK, f"{device} is active on {interface}, and has an address", ""


def declarations(devices: list[str]) -> Findings:
    wanted: list[declared.Device] = []
    if system.exists(declared.FILE):
        try:
            wanted, complaints = declared.read(system.ROOT + declared.FILE)
        except OSError as error:
            complaints = [f"{declared.FILE} can't be read: {error.strerror}"]
        for complaint in complaints:
            yield PROBLEM, complaint, "mend it, then run: softhca apply"
    for device in wanted:
        if not system.has_interface(device.interface):
            yield (WARNING, f"{device.name} waits for an interface called {device.interface}",
                   f"if that name is wrong, mend {device.place}")
        elif device.name not in devices:
            yield PROBLEM, f"{device.name} is declared, but doesn't exist", "softhca apply"
    if not devices:
        yield (PROBLEM, "there is no softhca device",
               f"rdma link add hca0 type softhca netdev INTERFACE, or use {declared.FILE}")


def may_lock_any_amount() -> bool:
    """Only the capability in the initial user namespace counts."""
    fields = system.text("/proc/self/status").partition("CapEff:")[2].split() or ["0"]
    initial = system.text("/proc/self/uid_map").split() in ([], ["0", "0", str(2 ** 32 - 1)])
    return initial and bool(int(fields[0], 16) >> CAP_IPC_LOCK & 1)


def memlock() -> Findings:
    limit = resource.getrlimit(resource.RLIMIT_MEMLOCK)[0]
    remedy = ("raise it: memlock in /etc/security/limits.conf, LimitMEMLOCK= in a service, or "
              "--ulimit memlock=-1 for a container")
    if limit == resource.RLIM_INFINITY:
        yield OK, "the memlock limit is unlimited", ""
    elif limit >= MEMLOCK_WANTED:
        yield OK, f"the memlock limit is {sizes.show(limit)}", ""
    elif may_lock_any_amount():
        yield (WARNING, f"the memlock limit is low, {sizes.show(limit)}: root is exempt, but "
               "another user can register no more memory than that", remedy)
    else:
        yield (PROBLEM if limit < MEMLOCK_NEEDED else WARNING,
               f"the memlock limit is low, {sizes.show(limit)}: registering more memory than that "
               "fails", remedy)


def examine(wanted: str | None) -> Findings:
    devices = system.our_devices()
    yield from module()
    yield from rivals(devices)
    if wanted is None:
        yield from declarations(devices)
    elif wanted in devices:
        devices = [wanted]
    else:
        yield PROBLEM, str(driver.no_such_device(wanted)), "'rdma link' lists all devices"
        devices = []
    for device in devices:
        yield from port(device)
    yield from verbs(devices)
    if devices and not is_up("lo"):
        yield WARNING, "lo is down, so rdma_cm can't connect within this host", "ip link set lo up"
    yield from memlock()


def run(arguments: list[str], options: dict[str, str]) -> None:
    if len(arguments) > 1:
        raise UsageError(f"'{arguments[1]}' is one argument too many; see 'softhca doctor --help'")
    findings = []
    for grade, what, remedy in examine(arguments[0] if arguments else None):
        lines = [f"{grade:8} {what}", *([f"{'':8} fix: {remedy}"] if remedy else [])]
        if "--json" not in options:
            output.write(list(map(output.printable, lines)))
        findings.append({"grade": grade, "what": output.unicode(what),
                         "fix": output.unicode(remedy) or None})
    if "--json" in options:
        output.write_json({"findings": findings})
    if problems := sum(finding["grade"] == PROBLEM for finding in findings):
        raise Failure(f"{problems} problem{'s' * (problems > 1)} found")
