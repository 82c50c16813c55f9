# SPDX-License-Identifier: GPL-2.0
"""softhca fault"""

from . import driver, output, settings
from .errors import UsageError

HELP = """\
usage: softhca fault DEVICE SETTING...   replace the device's faults with these
       softhca fault DEVICE off          end them
       softhca fault DEVICE              show them

Make things go wrong, on the wire and within the host. Only an administrator may.
WHEN is a rate, such as 5% or 0.1%, or @N for only the Nth from now.

  drop=WHEN  duplicate=WHEN  corrupt=WHEN   do that to a packet that is sent
  reorder=WHEN     hold a packet until its QP's next, or for delay_by
  delay=WHEN       hold a packet for delay_by
  delay_by=TIME    1us to 10s; 1ms unless given
  rnr=WHEN         a message that arrives finds no receive
  status=NAME      fail every send request with this status, such as REM_ACCESS_ERR;
                   NAME@3 fails the third, and NAME@5% a share
  overrun=WHEN     a completion overruns its CQ
  create=WHEN      creating a PD, CQ, QP or the like fails with ENOMEM
  register=WHEN    registering memory does
  fatal=qp|device  QPs fail now; with device, creations fail too, until the next setting
  port=down        the port is down until the next setting

Only for:
  qp=NUMBER        one QP, such as 17 or 0x11
  cgroup=DIR       a cgroup and its descendants, such as /sys/fs/cgroup/tenant
  opcode=LIST      send,write,read,cmp_swap,fetch_add,flush,atomic_write,
                   read_response,ack,atomic_ack
  type=LIST        rc,uc,ud,xrc

  seed=NUMBER      repeat the decisions of an earlier run; random unless given
  --json           print JSON

example: softhca fault hca0 drop=5% opcode=write,ack seed=7
"""
OPTIONS = ["json"]


def run(arguments: list[str], options: dict[str, str]) -> None:
    if not arguments or "=" in arguments[0]:
        raise UsageError("name a device first; see 'softhca fault --help'")
    device, *words = arguments
    if words:
        driver.write_settings(device, "faults", settings.parse_faults(words))
    now = driver.read_settings(device, "faults")
    if "--json" in options:
        output.write_json({"device": output.unicode(device), "faults": settings.as_json(now)})
    else:
        output.write([settings.as_text(now)])
