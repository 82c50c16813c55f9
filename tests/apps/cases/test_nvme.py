# SPDX-License-Identifier: GPL-2.0
"""NVMe over Fabrics: the kernel's target and host, driven by nvme-cli and fio."""

import json
from pathlib import Path

import fio
import hosts
from app import App
from nvme import NQN, PORT, SUBSYSTEM, NvmeOverFabrics


def controllers():
    return sorted(Path("/sys/class/nvme").glob("nvme*"))


def requests_done(disk):
    """Reads and writes."""
    fields = (disk / "stat").read_text().split()
    return int(fields[0]), int(fields[4])


class Target(App):
    export_ram_disk = NvmeOverFabrics.export_ram_disk

    def setUp(self):
        super().setUp()
        self.export_ram_disk(self.server)
        self.client.run("modprobe nvme-rdma")
        self.address = f"--transport=rdma --traddr={self.server.addresses[4]}"

    def disconnect(self):
        # The host fails a keep-alive that falls due while it deletes the controller.
        self.usual_complaints += ("keep_?alive",)
        self.client.run(f"nvme disconnect --nqn={NQN}")

    def connect(self, options="", count=1):
        """Returns the disk, which has a path through each of `count` controllers."""
        self.addCleanup(self.disconnect)
        self.addCleanup(self.check_log)
        self.client.run(f"for i in $(seq {count}); do "
                        f"nvme connect {self.address} --nqn={NQN} {options} || exit; done")
        hosts.eventually(lambda: len(list(Path("/sys/block").glob("nvme*c*n1"))) == count,
                         "every path")
        return hosts.eventually(lambda: next(Path("/dev").glob("nvme*n1"), None), "the disk")


class Nvme(Target):
    def test_fio(self):
        fio.check_storage(self, self.connect(), "/dev/ram0")

    def test_72_queues_of_128(self):
        # A controller gets no more queues of a kind than there are CPUs.
        disk = self.connect("--duplicate-connect --nr-io-queues=2 --nr-write-queues=2 "
                            "--queue-size=128", 18)
        for name, value in (("queue_count", 1 + 4), ("sqsize", 128 - 1)):
            self.assertEqual([int((each / name).read_text()) for each in controllers()],
                             [value] * 18, name)
        self.client.run("echo round-robin | tee /sys/class/nvme-subsystem/*/iopolicy")

        # Each CPU submits enough at once to fill its queue on every controller.
        depth, size = 18 * 128, 18 * 128 * 1024
        with self.carrying(4 * depth, 2 * size):
            job = fio.result(self.client.run(fio.command(
                disk, f"--numjobs=2 --cpus_allowed=0,1 --cpus_allowed_policy=split --bs=1k "
                f"--size={size} --offset_increment={size} --iodepth={depth} "
                f"--iodepth_batch_submit={depth}")))
        self.assertEqual(job["read"]["io_bytes"], 2 * size)
        for path in Path("/sys/block").glob("nvme*c*n1"):
            self.assertGreater(min(requests_done(path)), 0, path)

    def test_200_discoveries(self):
        with self.carrying(200 * 4):
            output = self.client.run(
                f"for i in $(seq 200); do nvme discover {self.address} --trsvcid=4420 "
                "--output-format=json || exit; echo @; done", 600)
        logs = [json.loads(text) for text in output.split("@\n")[:-1]]
        self.assertEqual(logs, [logs[0]] * 200)
        self.assertIn(NQN, [record["subnqn"] for record in logs[0]["records"]])
        self.assertEqual(controllers(), [])


class NvmeRestarts(Target):
    # The last is what the log's rate limit makes of the one before it.
    usual_complaints = ("starting error recovery", "no usable path",
                        r"^nvme_ns_head_submit_bio: \d+ callbacks suppressed")

    def test_20_under_fio(self):
        disk = self.connect("--reconnect-delay=1")
        controller, = controllers()
        stop = Path("/tmp/stop-fio")
        # The trigger makes fio save its state, by default in the working directory.
        writer = self.enterContext(self.client.start(fio.command(
            disk, f"--bsrange=4k-64k --iodepth=32 --verify_backlog=64 --time_based --runtime=1h "
            f"--trigger-file={stop} --aux-path=/tmp")))

        def wait_for_io():
            stats = Path("/sys/block") / disk.name
            start = requests_done(stats)
            hosts.eventually(lambda: writer.status is not None or all(
                now >= then + 64 for now, then in zip(requests_done(stats), start)), "I/O")
            self.assertIsNone(writer.status, writer)

        with self.carrying(20 * 128):
            for _ in range(20):
                wait_for_io()
                self.server.run(f"rm {PORT}/subsystems/{NQN}")
                hosts.eventually(lambda: (controller / "state").read_text() != "live\n",
                                 "the host to miss its target")
                self.server.run(f"ln -s {SUBSYSTEM} {PORT}/subsystems/")
                hosts.eventually(lambda: (controller / "state").read_text() == "live\n",
                                 "the host to reconnect")
            wait_for_io()
            stop.touch()
            job = fio.result(writer.finish())
        self.assertGreaterEqual(job["read"]["total_ios"], 20 * 64)
