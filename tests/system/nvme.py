# SPDX-License-Identifier: GPL-2.0
"""NVMe over Fabrics, as a user of the device inside the kernel: fast registration and DMA MRs."""

import re

import hosts

NQN = "nqn.2014-08.org.example:softhca"
HOST_ID = "00000000-0000-4000-8000-000000000001"
SUBSYSTEM = f"/sys/kernel/config/nvmet/subsystems/{NQN}"
PORT = "/sys/kernel/config/nvmet/ports/1"


class NvmeOverFabrics:
    def export_ram_disk(self, target):
        """Under lockdep the port stays, for later tests: see Documentation/robustness.md."""
        target.run(f"""set -e; [ ! -e {PORT} ] || exit 0
            modprobe brd rd_nr=1 rd_size=8192; modprobe nvmet-rdma
            mkdir {SUBSYSTEM} {SUBSYSTEM}/namespaces/1 {PORT}
            cd {SUBSYSTEM}; echo 1 > attr_allow_any_host
            cd namespaces/1; printf /dev/ram0 > device_path; echo 1 > enable
            cd {PORT}; echo rdma > addr_trtype; echo ipv4 > addr_adrfam
            echo {target.addresses[4]} > addr_traddr; echo 4420 > addr_trsvcid
            ln -s {SUBSYSTEM} subsystems/""")
        self.addCleanup(target.run, f"""set -e; [ ! -e /proc/lockdep ] || exit 0
            rm {PORT}/subsystems/{NQN}; rmdir {PORT} {SUBSYSTEM}/namespaces/1 {SUBSYSTEM}""")

    def connect(self, initiator, target):
        """No keep-alive falls due: see Documentation/robustness.md."""
        options = (f"transport=rdma,traddr={target.addresses[4]},trsvcid=4420,nqn={NQN},"
                   "keep_alive_tmo=3600,"
                   f"hostid={HOST_ID},hostnqn=nqn.2014-08.org.nvmexpress:uuid:{HOST_ID}")
        answer = initiator.run(f"modprobe nvme-rdma && exec 3<> /dev/nvme-fabrics && "
                               f"printf {options} >&3 && head -n 1 <&3")
        controller = "nvme" + re.match(r"instance=(\d+)", answer)[1]
        self.addCleanup(initiator.run, f"echo 1 > /sys/class/nvme/{controller}/delete_controller")
        return hosts.eventually(lambda: initiator.run("find /dev -name 'nvme*n1'").strip(),
                                "the NVMe disk")

    def check_nvme(self, initiator, target):
        self.export_ram_disk(target)
        disk = self.connect(initiator, target)
        with self.carried_by_link(16):
            # A small write travels inside its command; a large one is fetched with READs.
            for block, count in (("512", 16), ("4K", 16), ("1M", 4)):
                blocks = f"status=none bs={block} count={count}"
                written = initiator.run(f"dd if=/dev/urandom of=/tmp/data {blocks} && "
                                        f"dd if=/tmp/data of={disk} oflag=direct {blocks} && "
                                        "cksum < /tmp/data")
                for host, path in ((target, "/dev/ram0"), (initiator, disk)):
                    self.assertEqual(host.run(f"dd if={path} iflag=direct {blocks} | cksum"),
                                     written, f"{path}, in blocks of {block}")

    def test_nvme(self):
        self.check_nvme(self.client, self.server)
