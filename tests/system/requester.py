# SPDX-License-Identifier: GPL-2.0
"""Posts what a test in the other guest asks for, on either driver: requester.py TCP_PORT.

Each line that it is sent is a method of Requester and its arguments, in JSON.
"""

import json
import random
import socket
import sys
import zlib
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

# This directory is the user's checkout, and we run as root.
sys.dont_write_bytecode = True
sys.path.append(str(Path(__file__).resolve().parents[2] / "pyverbs-tests"))

from harness import device  # noqa: E402
from own.endpoint import Endpoint, Shape, next_completion  # noqa: E402
from own.host import Host  # noqa: E402
from own.requests import Request  # noqa: E402
from pyverbs.addr import GID, AHAttr, GlobalRoute  # noqa: E402

DEPTH = 16
# 268 ms: an emulated peer on a busy host can be that late.
ACK_TIMEOUT = 16
ADDEND = 0x0101_0101_0101_0101


def payload(seed, length):
    return random.Random(seed).randbytes(length)


def card(endpoint):
    return {"qpn": endpoint.qpn, "gid": endpoint.host.device.gid(4).address.packed.hex(":", 2)}


def connect(endpoint, theirs, **changes):
    index = endpoint.host.device.gid(4).index
    route = GlobalRoute(dgid=GID(theirs["gid"]), sgid_index=index, hop_limit=64)
    endpoint.connect(SimpleNamespace(qpn=theirs["qpn"]), timeout=ACK_TIMEOUT,
                     ah_attr=AHAttr(is_global=1, gr=route, port_num=device.PORT), **changes)


class Requester:
    def __init__(self):
        self.host = Host(device.find())

    def connect(self, theirs, tolerant, retries):
        self.endpoint = Endpoint(self.host, Shape(depth=DEPTH))
        if tolerant:
            # A guest with the kernel's rxe hasn't this module.
            import softhca
            softhca.tolerate_bad_keys(self.endpoint.qp)
        connect(self.endpoint, theirs, retry_cnt=retries)
        return card(self.endpoint)

    def run(self, *orders):
        """Post all at once. Each buffer starts as payload(rkey), and is told by its CRC."""
        requests = []
        for opcode, addr, length, rkey in orders:
            local = self.host.region(length)
            local.store(payload(rkey, length))
            requests.append(Request(opcode, local, replace(local, addr=addr, rkey=rkey),
                                    compare_add=ADDEND))
        self.endpoint.post(*requests)
        completions = [next_completion(self.endpoint.send_cq) for _ in requests]
        if [wc.wr_id for wc in completions] != [request.wr_id for request in requests]:
            raise AssertionError("the completions are out of order")
        return [(wc.status, zlib.crc32(request.local.actual))
                for wc, request in zip(completions, requests)]


def main():
    requester = Requester()
    with socket.create_server(("", int(sys.argv[1]))) as listener:
        print("listening", flush=True)
        with listener.accept()[0].makefile("rw") as line:
            for method, *arguments in map(json.loads, line):
                print(json.dumps(getattr(requester, method)(*arguments)), file=line, flush=True)


if __name__ == "__main__":
    main()
