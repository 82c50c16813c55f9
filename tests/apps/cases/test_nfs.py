# SPDX-License-Identifier: GPL-2.0
"""NFS over RDMA: the kernel's server and client."""

import fio
from app import App, rdma_listener
from case import for_each

EXPORT = "/tmp/export"
MOUNT = "/tmp/nfs"
PIPES = "/run/rpc_pipefs"
FILES = 300


class Nfs(App):
    def setUp(self):
        super().setUp()
        server = self.server
        server.run(f"""set -e
            modprobe -a nfsd rpcrdma; mkdir -p {EXPORT} {PIPES}
            mount -t tmpfs tmpfs {EXPORT}; mount -t nfsd nfsd /proc/fs/nfsd
            mount -t rpc_pipefs rpc_pipefs {PIPES}
            exportfs -o rw,fsid=0,no_root_squash,insecure {self.client.addresses[4]}:{EXPORT}""")
        self.addCleanup(server.run, f"exportfs -ua && exportfs -f && "
                                    f"umount -l /proc/fs/nfsd {PIPES} {EXPORT}")
        self.daemon(server, "rpcbind -f", "rpcinfo -p")
        self.daemon(server, "rpc.mountd -F", "rpcinfo -p | grep -q 'tcp.*mountd'")
        # It tells the server that no client has anything to reclaim, so there is no grace period.
        self.daemon(server, f"nfsdcld -F -p {PIPES} -s $(mktemp -d)",
                    "ls -l /proc/$(pidof nfsdcld)/fd | grep -q inotify")
        server.run(f"rpc.nfsd --rdma=20049 && {rdma_listener(20049)}")
        self.addCleanup(server.run, "rpc.nfsd 0")

    @for_each(v3=("vers=3,nolock", EXPORT), v4=("vers=4.2", "/"))
    def test_fio_and_listing(self, options, path):
        self.client.run(f"mkdir -p {MOUNT} && mount -t nfs -o rdma,{options} "
                        f"{self.server.addresses[4]}:{path} {MOUNT}")
        self.addCleanup(self.client.run, f"umount {MOUNT}")
        fio.check_storage(self, f"{MOUNT}/data", f"{EXPORT}/data")

        # A long reply that is no READ comes back in a chunk of another kind.
        self.server.run(f"mkdir {EXPORT}/many && cd {EXPORT}/many && "
                        f"seq -f %0100g {FILES} | xargs touch")
        with self.carrying(2, FILES * 100):
            names = self.client.run(f"ls {MOUNT}/many").split()
        self.assertEqual(names, [f"{number + 1:0100}" for number in range(FILES)])
