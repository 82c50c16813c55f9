# SPDX-License-Identifier: GPL-2.0
"""The programs of examples/mistakes: each fails, and its explanation names the cause."""

import functools
import os
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from harness.suites import TOP
from own.host import PATIENCE

from .explained import ExplainedRig, setting

SOURCES = TOP.parent / "examples/mistakes"
NAMES = sorted(path.stem for path in SOURCES.glob("*.c"))
# A thread prints these, so one can come between the pieces that errx() writes.
EXPLANATION = re.compile(r"softhca: .*\n")


@functools.cache
def program():
    """A descriptor. To compile once, they are one program that goes by its argv[0]."""
    text = "".join(f'#define main {name}\n#include "{name}.c"\n#undef main\n' for name in NAMES)
    text += "int main(int argc, char **argv) {\n"
    text += "".join(f'if (!strcmp(argv[0], "{name}")) return {name}(argc, argv);\n'
                    for name in NAMES)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "mistakes")
        subprocess.run(["cc", "-pipe", "-Wall", "-Wextra", "-Werror", "-I", SOURCES, "-o", path,
                        "-xc", "-", "-libverbs", "-lsofthca"],
                       input=text + "}", text=True, check=True)
        return os.open(path, os.O_RDONLY)


@dataclass
class Run:
    pid: int
    status: int
    stdout: str
    stderr: str

    def __post_init__(self):
        """What it has printed: the client's come first, then the server's."""
        self.client, self.server = map(int, re.findall(r"QP (\d+)", self.stdout))
        self.keys = re.findall(r"(?:region|key) (0x\w+)", self.stdout)
        self.addresses = [int(each, 16) for each in re.findall(r"at (0x\w+)", self.stdout)]


class Local(ExplainedRig):
    def start(self, name, explain=True):
        env = {**os.environ, "SOFTHCA_EXPLAIN": "1"} if explain else None
        with subprocess.Popen([name, self.device.name], executable=f"/proc/self/fd/{program()}",
                              pass_fds=[program()], env=env, text=True, stdout=subprocess.PIPE,
                              stderr=subprocess.PIPE) as process:
            try:
                stdout, stderr = process.communicate(timeout=6 * PATIENCE)
            finally:
                process.kill()
        self.assertIn("server: QP", stdout, stderr)
        return Run(process.pid, process.returncode, stdout, stderr)

    def fails(self, name, symptom):
        before = self.device.traffic()
        run = self.start(name)
        self.assertEqual(run.status, 1, run.stderr)
        self.assertIn(f"{name}: {symptom}", EXPLANATION.sub("", run.stderr).splitlines())
        after = self.device.traffic()
        if self.wire:
            self.assertEqual(after.local_requests, before.local_requests)
        return run

    def expect_cause(self, run, label, *phrases, **fields):
        row = self.expect_row(label, *phrases, pid=run.pid, uid=0, **fields)
        # The stock provider prints nothing.
        printed = [line for line in EXPLANATION.findall(run.stderr) if row.text in line]
        self.assertEqual(bool(printed), not self.device.has_stock_provider, (row, run.stderr))

    def expect_denied(self, run, *phrases, request=1):
        self.expect_cause(run, "completion/REM_ACCESS_ERR", *phrases, qp=run.client,
                          request=request)

    def test_write_past_end(self):
        run = self.fails("write_past_end", "client: remote access error")
        self.expect_denied(run, f"WRITE of 4096 bytes at {run.addresses[1] + 64:#x} "
                                f"ends 64 bytes past region {run.keys[1]}")

    def test_no_remote_write(self):
        run = self.fails("no_remote_write", "client: remote access error")
        self.expect_denied(run, f"region {run.keys[2]}", "REMOTE_WRITE")

    def test_stale_rkey(self):
        run = self.fails("stale_rkey", "client: remote access error")
        self.expect_denied(run, run.keys[1], "deregistered", request=2)

    def test_wrong_pd(self):
        run = self.fails("wrong_pd", "client: local protection error")
        self.expect_cause(run, "completion/LOC_PROT_ERR", run.keys[2], "PD", qp=run.client,
                          request=1)

    def test_offset_as_address(self):
        run = self.fails("offset_as_address", "client: remote access error")
        self.expect_denied(run, "at 0x200", f"region {run.keys[1]}", f"{run.addresses[1]:#x}",
                           "offset")

    def test_no_room_for_grh(self):
        run = self.fails("no_room_for_grh", "server: local length error")
        self.expect_cause(run, "completion/LOC_LEN_ERR", "256", "40", "GRH", qp=run.server,
                          request=101)

    def test_no_receive(self):
        run = self.fails("no_receive", "client: RNR retry counter exceeded")
        self.expect_cause(run, "completion/RNR_RETRY_EXC_ERR", f"QP {run.server}", "no receive",
                          qp=run.client, request=1)

    def test_peer_not_ready(self):
        run = self.fails("peer_not_ready", "client: transport retry counter exceeded")
        self.expect_cause(run, "completion/RETRY_EXC_ERR", f"QP {run.server}", "INIT",
                          qp=run.client, request=1)

    def test_psn_mismatch(self):
        run = self.fails("psn_mismatch", "client: transport retry counter exceeded")
        self.expect_cause(run, "completion/RETRY_EXC_ERR", "PSN", "5000", "1000", qp=run.client,
                          request=1)

    def test_missing_attribute(self):
        run = self.fails("missing_attribute", "ibv_modify_qp: Invalid argument")
        self.expect_cause(run, "modify/EINVAL", "INIT", "RTR", "IBV_QP_MIN_RNR_TIMER",
                          qp=run.client, request=None)

    def test_qp_access_flags(self):
        run = self.fails("qp_access_flags", "client: remote invalid request error")
        self.expect_cause(run, "completion/REM_INV_REQ_ERR", "qp_access_flags", "REMOTE_READ",
                          f"QP {run.server}", qp=run.client, request=1)

    def test_wrong_qkey(self):
        run = self.fails("wrong_qkey", "server: no completion")
        self.expect_cause(run, "drop/DROPPED", "Q_Key", "0x1111", "0x2222", qp=run.server)

    def test_small_cq(self):
        run = self.fails("small_cq", "event: CQ error")
        self.expect_cause(run, "event/CQ_ERR", "3")

    def test_buffer_reused(self):
        self.enterContext(setting("strict", "late_us=1000"))
        run = self.fails("buffer_reused", 'server: received "second"')
        self.expect_cause(run, "strict/STRICT", "changed", f"{run.addresses[0]:#x}",
                          qp=run.client, request=1)

    def test_never_signalled(self):
        self.enterContext(setting("strict", "late_us=1000"))
        run = self.fails("never_signalled", "ibv_post_send: Cannot allocate memory")
        self.expect_cause(run, "strict/STRICT", "8", "unsignalled", qp=run.client)

    def test_key_used_twice(self):
        run = self.fails("key_used_twice", "client: remote access error")
        self.expect_denied(run, f"key {run.keys[2]} was spent by QP {run.server}", request=2)


class Wire(Local):
    wire = True


class Programs(ExplainedRig):
    start = Local.start

    def test_silent_unless_asked(self):
        run = self.start("write_past_end", explain=False)
        self.assertEqual(run.stderr, "write_past_end: client: remote access error\n")

    def test_each_is_marked_tested_and_documented(self):
        page = (TOP.parent / "Documentation/troubleshooting.md").read_text()
        self.assertEqual([f"test_{name}" for name in NAMES],
                         sorted(name for name in vars(Local) if name.startswith("test_")))
        for name in NAMES:
            self.assertEqual((SOURCES / f"{name}.c").read_text().count("MISTAKE"), 1, name)
            self.assertIn(f"/{name}.c)", page)
