# SPDX-License-Identifier: GPL-2.0
"""SRP and iSER: the kernel's initiators, and its target, LIO."""

from pathlib import Path

import fio
import hosts
from app import App

LIO = "/sys/kernel/config/target"
STORE = f"{LIO}/core/fileio_0/disk"
BACKING = "/tmp/lun"


def disks():
    return list(Path("/dev").glob("sd?"))


class Scsi(App):
    usual_complaints = ("MODE SENSE: unimplemented page",)

    def setUp(self):
        super().setUp()
        self.server.run(f"""set -e
            mkdir -p /etc/target; modprobe target_core_file; mkdir -p {STORE}; cd {STORE}
            truncate -s {fio.SIZE} {BACKING}
            echo fd_dev_name={BACKING},fd_dev_size={fio.SIZE} > control; echo 1 > enable""")
        self.addCleanup(self.server.run, f"rmdir {STORE} && rm {BACKING}")
        self.client.run("modprobe sd_mod")

    def make_portal_group(self, group):
        self.server.run(f"mkdir -p {group}/lun/lun_0 && ln -s {STORE} {group}/lun/lun_0/disk")
        self.addCleanup(self.server.run, f"rm {group}/lun/lun_0/disk && "
                                         f"rmdir {group}/lun/lun_0 {group} $(dirname {group})")

    def admit(self, group, initiator):
        acl = f"{group}/acls/{initiator}"
        self.server.run(f"mkdir -p {acl}/lun_0 && ln -s {group}/lun/lun_0 {acl}/lun_0/disk && "
                        f"echo 1 > {group}/enable")
        self.addCleanup(self.server.run, f"echo 0 > {group}/enable && rm {acl}/lun_0/disk && "
                                         f"rmdir {acl}/lun_0 {acl}")

    def check_disk(self):
        disk, = hosts.eventually(disks, "the disk")
        fio.check_storage(self, disk, BACKING)

    def log_out(self, initiator, command):
        """The disk goes before the connection, and a target that stops between them is logged."""
        def connected():
            return f"[{initiator}]" in self.client.run("rdma resource show cm_id")

        self.assertTrue(connected())
        self.client.run(command)
        hosts.eventually(lambda: not disks() and not connected(), "the disk and connection to go")


class Srp(Scsi):
    PORT = 5555

    def test_fio(self):
        guid, gid = self.server.run(
            f"modprobe ib_srpt && mkdir -p {LIO}/srpt && "
            f"echo {self.PORT} > {LIO}/srpt/discovery_auth/rdma_cm_port && "
            f"cat /sys/module/ib_srpt/parameters/srpt_service_guid {self.server.port}/gids/0"
        ).split()
        # The target's port goes by the second half of its first GID.
        group = f"{LIO}/srpt/{gid[20:]}/tpgt_1"
        self.make_portal_group(group)
        self.admit(group, self.client.addresses[4])

        self.client.run(f"modprobe ib_srp && echo id_ext={guid},ioc_guid={guid},"
                        f"dest={self.server.addresses[4]}:{self.PORT} "
                        f"> /sys/class/infiniband_srp/srp-{self.client.device}-1/add_target")
        self.addCleanup(self.log_out, "ib_srp", "echo 1 | tee /sys/class/srp_remote_ports/*/delete")
        self.check_disk()


class Iser(Scsi):
    TARGET = "iqn.2003-01.org.example:target"
    INITIATOR = "iqn.2003-01.org.example:initiator"

    def test_fio(self):
        portal = f"{self.server.addresses[4]}:3260"
        group = f"{LIO}/iscsi/{self.TARGET}/tpgt_1"
        self.server.run("modprobe ib_isert")
        self.make_portal_group(group)
        self.server.run(f"cd {group} && echo 0 > attrib/authentication && mkdir np/{portal} && "
                        f"echo 1 > np/{portal}/iser")
        self.addCleanup(self.server.run, f"rmdir {group}/np/{portal}")
        self.admit(group, self.INITIATOR)

        self.daemon(self.client, f"echo InitiatorName={self.INITIATOR} > /tmp/initiator && "
                    "mkdir -p /run/lock && modprobe ib_iser && iscsid -f -i /tmp/initiator",
                    "grep -q ISCSIADM /proc/net/unix")
        node = f"iscsiadm -m node -T {self.TARGET} -p {portal} -I iser"
        self.client.run(f"{node} -o new && {node} --login")
        self.addCleanup(self.log_out, "ib_iser", f"{node} --logout && {node} -o delete")
        self.check_disk()
