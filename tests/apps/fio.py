# SPDX-License-Identifier: GPL-2.0
"""fio, writing blocks with checksums and reading them back."""

import json

from app import MIB

SIZE = 8 * MIB


def command(path, options):
    return ("fio --name=verify --thread --output-format=json --group_reporting --ioengine=libaio "
            "--direct=1 --rw=randwrite --randrepeat=0 --verify=crc32c --verify_fatal=1 "
            f"--verify_state_save=0 --filename={path} {options}")


def result(output):
    """fio prints its remarks before the JSON."""
    job, = json.JSONDecoder().raw_decode(output, output.index("{"))[0]["jobs"]
    if job["error"]:
        raise AssertionError(f"fio failed:\n{output}")
    return job


def check_storage(test, path, backing):
    """Fill the client's `path`, which is the server's `backing`, with blocks of many sizes."""
    # The smallest travel inside their commands, and the largest take several registrations.
    blocks = "--bssplit=512/20:4k/30:12k/20:64k/15:260k/10:1m/5 --blockalign=512"
    with test.carrying(100, SIZE):
        job = result(test.client.run(command(path, f"--size={SIZE} --iodepth=32 {blocks}")))
    test.assertGreater(job["read"]["io_bytes"], SIZE // 2, "verified")
    # A fault that reading undoes would get past fio.
    test.assertEqual(test.client.run(f"dd if={path} iflag=direct bs=1M status=none | cksum"),
                     test.server.run(f"cksum < {backing}"))
