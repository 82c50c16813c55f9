# SPDX-License-Identifier: GPL-2.0
"""softhca strict"""

from . import driver, output, settings
from .errors import UsageError

HELP = """\
usage: softhca strict DEVICE [on|off] [late=TIME] [LIMIT=N...]   replace the settings
       softhca strict DEVICE                                     show them

Be as awkward as hardware may be, to the queues that programs create from now on:
read send buffers late, delay completions, and hold queues to the depth asked for.
'softhca explain' reports a send buffer that changed in flight. Only an
administrator may set this.

  on, off    strict mode; off by itself also restores the limits
  late=TIME  how late, from 1us to 1s; it implies on, which alone means 1ms
  LIMIT=N    lower a limit to that of a smaller adapter, with strict mode or without:
             max_pd max_qp max_cq max_srq max_mr max_mw max_ah max_qp_wr max_srq_wr
             max_cqe max_sge max_inline max_rd_atomic max_mr_size
  --json     print JSON

example: softhca strict hca0 on max_sge=2 max_mr_size=1G
"""
OPTIONS = ["json"]


def run(arguments: list[str], options: dict[str, str]) -> None:
    if not arguments or "=" in arguments[0]:
        raise UsageError("name a device first; see 'softhca strict --help'")
    device, *words = arguments
    if words:
        driver.write_settings(device, "strict", settings.parse_strict(words))
    now = driver.read_settings(device, "strict")
    is_on = "late_us" in now
    if "--json" in options:
        output.write_json({"device": output.unicode(device), "on": is_on,
                           "strict": settings.as_json(now)})
    else:
        output.write([("on " if is_on else "off " if now else "") + settings.as_text(now)])
