# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""softhca's direct verbs and test bench, for pyverbs. softhcadv(7) and softhca(8) have the rules.

The owner of a region:

    with softhca.export_mr(mr, IBV_ACCESS_REMOTE_READ) as export:
        socket.send_fds(connection, [b"region"], [export.fileno()])
        ...
        export.revoke()

An importer, which could also call pyverbs' DmaBufMR(pd, length, access, fd), if it keeps the PD:

    with softhca.import_mr(pd, fd, IBV_ACCESS_REMOTE_READ) as mr, softhca.watch_mr(mr) as watch:
        ...
        print("revoked:", watch.wait())

A key for one WRITE, within a second:

    with softhca.Ticket(pd, cq) as ticket:
        rkey = ticket.arm(mr, mr.buf, 4096, IBV_ACCESS_REMOTE_WRITE, lease_ns=10**9)
        ...
        for wc in cq.poll()[1]:
            if end := softhca.key_end(wc):
                print("the buffer is ours again:", end.reason)

A test under loss, as an administrator:

    with softhca.faults("hca0", drop=0.05, seed=7):
        ...
    for error in softhca.explain("hca0"):
        print(error)

What the library or the kernel refuses raises OSError. An object that has been closed, or a
mistyped setting, raises ValueError. import_mr() is a call of pyverbs, and raises what that does.
"""

from ._bench import explain, faults, strict
from ._cli.explanations import Explanation
from ._keys import (MAX_LEASE_NS, MAX_ONCE_READ, WC, KeyEnd, KeyEndReason, Ticket, fence_mr,
                    key_end, read_key_end, tolerate_bad_keys)
from ._objects import CQ, MR, PD, QP, Context, is_supported
from ._sharing import (Export, RevokeReason, Watch, export_mr, import_mr, revoke_all_exports,
                       revoke_export, watch_mr)

__all__ = [
    "Context", "Export", "MR", "PD", "RevokeReason", "Watch", "export_mr", "import_mr",
    "is_supported", "revoke_all_exports", "revoke_export", "watch_mr",
    "CQ", "KeyEnd", "KeyEndReason", "MAX_LEASE_NS", "MAX_ONCE_READ", "QP", "Ticket", "WC",
    "fence_mr", "key_end", "read_key_end", "tolerate_bad_keys",
    "Explanation", "explain", "faults", "strict",
]
