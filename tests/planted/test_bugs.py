# SPDX-License-Identifier: GPL-2.0
"""Each bug is planted alone in a copy of the portable code, and the simulator has to catch it."""

import os
import shutil
import signal
import subprocess
import unittest
from pathlib import Path

TOP = Path(__file__).resolve().parents[2]
DRIVER = TOP / "drivers/infiniband/sw/softhca"
SEEDS = 1000

# The file, a piece of it that occurs once, and what takes that piece's place.
BUGS = {
    "psn_does_not_wrap": (
        "wire/packet.h", "return sign_extend32(a - b, 23);", "return a - b;"),
    "icrc_is_not_checked": (
        "transport/intake.c", "bool ok = shca_icrc_ok(frame);", "bool ok = true;"),
    "pad_counts_as_payload": (
        "wire/packet.c", " + (at[1] >> BTH_PAD_SHIFT & 3);", ";"),
    "range_check_is_off_by_one": (
        "mem/key.h", "offset <= extent->length - len;", "offset < extent->length - len;"),
    "key_tag_is_ignored": (
        "mem/key.c", "key->value == value && key_serves", "key_serves"),
    "key_of_another_pd_serves": (
        "mem/key.c", "key == closed || key->pd != who->pd)", "key == closed)"),
    "zero_based_window_is_not": (
        "mem/bind.c", "bind->access & IB_ZERO_BASED ? 0 : bind->addr", "bind->addr"),
    "copy_runs_off_its_page": (
        "mem/cursor.c", "*len = min_t(u64, *len, page_size - offset);", ""),
    "duplicate_atomic_gets_a_stale_answer": (
        "transport/respond.c", "*value = atomics->value[slot];", "*value = atomics->value[0];"),
    "gap_is_executed": (
        "transport/respond.c", "if (ahead > 0)", "if (ahead > 1)"),
    "ack_covers_a_lost_read_response": (
        "transport/response.c", "(wr->type->answered && !wr->refused))", "false)"),
    "retries_are_never_restored": (
        "transport/response.c", "npkts;\n\treq->retries = qp->attr.retry_cnt;", "npkts;"),
    "fence_is_ignored": (
        "transport/request.c", "req->unanswered && wr->send_flags & IB_SEND_FENCE", "false"),
    "resend_starts_at_the_wrong_byte": (
        "transport/request.c", "0, wr->sge, offset);", "0, wr->sge, 0);"),
    "doorbell_race_loses_a_post": (
        "transport/send.c", "\t\tif (!shca_ring_waiting(ring))\n\t\t\treturn false;",
        "\t\treturn false;"),
    "unsignalled_error_is_silent": (
        "transport/requester.h", "wr->status != IB_WC_SUCCESS || qp->signal_all", "qp->signal_all"),
    "long_send_overruns_its_receive": (
        "transport/execute.c", "end > resp->wr->capacity || ", ""),
    "srq_receive_uses_the_qps_pd": (
        "transport/execute.c", "shca_cursor_keyed(&qp->rq->accessor,",
        "shca_cursor_keyed(&qp->accessor,"),
    "use_once_key_is_never_spent": (
        "transport/execute.c", "run->flags & SHCA_LAST && resp->claimed", "false"),
    "stalled_request_is_taken_for_sent": (
        "transport/request.c", "!payload->faulted && !req->engine.missed", "!payload->faulted"),
    # These take two CPUs.
    "flush_overtakes_its_cause": (
        "transport/qp.c", "trace_softhca_state(qp->qpn, state, to);",
        "if (to == IB_QPS_ERR) shca_qp_start_flush(qp);"),
    "fence_does_not_wait_for_a_copy": (
        "mem/gate.h", "atomic_read_acquire(&gate->inside) != SHCA_GATE_CLOSED", "false"),
}


class Planted(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.build = Path(os.environ["SOFTHCA_BUILD"], "planted")
        cls.source = cls.build / "source"
        shutil.rmtree(cls.build, ignore_errors=True)
        shutil.copytree(DRIVER, cls.source)

    def simulate(self, seeds):
        """The simulator's first complaint, or None."""
        subprocess.run(["make", "-s", f"-j{os.cpu_count()}", "-C", TOP / "tests",
                        f"O={self.build}", f"SRC={self.source}", "CFLAGS=-O1 -w"],
                       stdout=subprocess.DEVNULL, check=True)
        with subprocess.Popen([self.build / "softhca-tests", "-n", str(seeds), "sim_"],
                              stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True,
                              errors="replace", start_new_session=True) as simulator:
            for line in simulator.stdout:
                if line.startswith("FAILED:"):
                    os.killpg(simulator.pid, signal.SIGKILL)
                    return line
        return None

    def plant(self, file, right, wrong):
        path = self.source / file
        text = path.read_text()
        self.assertEqual(text.count(right), 1, "the code has changed; plant this bug anew")
        self.addCleanup(path.write_text, text)
        path.write_text(text.replace(right, wrong))

    def test_a_clean_copy_passes(self):
        self.assertIsNone(self.simulate(seeds=50))


def catches(bug):
    def test(self):
        self.plant(*bug)
        self.assertIsNotNone(self.simulate(SEEDS))
    return test


for name, bug in BUGS.items():
    setattr(Planted, f"test_{name}", catches(bug))
