# SPDX-License-Identifier: GPL-2.0
"""The second guest, which lends its Machine to the first: a line of JSON for each call."""

import json
import os
import socket
import time
from typing import Any

from .machine import HERE, PATIENCE, Failure, Machine

PORT = 19000


def serve() -> None:
    with socket.create_server((os.environ["SOFTHCA_ADDR4"], PORT)) as listener:
        while True:
            with listener.accept()[0] as connection, connection.makefile("rw") as stream:
                for line in stream:
                    method, *arguments = json.loads(line)
                    try:
                        reply = [getattr(HERE, method)(*arguments), None]
                    except (Failure, OSError) as error:
                        reply = [None, str(error)]
                    print(json.dumps(reply), file=stream, flush=True)


class Peer(Machine):
    def __init__(self) -> None:
        deadline = time.monotonic() + PATIENCE
        while True:
            try:
                address = os.environ["SOFTHCA_PEER_ADDR4"], PORT
                self.stream = socket.create_connection(address, 4 * PATIENCE).makefile("rw")
                return
            except ConnectionRefusedError:
                if time.monotonic() > deadline:
                    raise Failure("the peer doesn't run softhca-bench --serve") from None
                time.sleep(0.2)

    def call(self, *words: str | float) -> Any:
        print(json.dumps(words), file=self.stream, flush=True)
        result, error = json.loads(self.stream.readline() or '[null, "it has gone"]')
        if error:
            raise Failure(f"in the peer: {error}")
        return result

    def start(self, script: str) -> int:
        return int(self.call("start", script))

    def finish(self, job: int, timeout: float = PATIENCE) -> str:
        return str(self.call("finish", job, timeout))

    def stop(self, job: int) -> None:
        self.call("stop", job)

    def await_listener(self, job: int, port: int) -> None:
        self.call("await_listener", job, port)

    def gid_index(self, device: str, address: str) -> int:
        return int(self.call("gid_index", device, address))
