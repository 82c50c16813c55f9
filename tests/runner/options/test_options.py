# SPDX-License-Identifier: GPL-2.0
"""What other people's tests ask of a guest: packages, a size, and a kernel of their own."""

import os
import tempfile
from pathlib import Path
from unittest import mock

import kernel_build
import vm
from softhca_vm import archive, own_kernel
from softhca_vm.report import Failure


class Layers(vm.Case):
    def test_packages_and_a_script_are_installed_once_for_guest_and_toolbox(self):
        cwd = self.scratch()
        (cwd / "word").write_text("copied\n")
        (cwd / "prepare").write_text(f"# {cwd}\ncp word /etc/word\nrm /usr/bin/iperf3\n")
        options = ["--packages", "hello,", "--prepare", "prepare"]
        facts = "hello; cat /etc/word; ! command -v iperf3"
        out, err = self.run_vm(*options, "--cpus", "3", "--memory", "1G", "--", "sh", "-ec",
                               f"nproc; free -m | awk '/^Mem/ {{ print $2 }}'; rdma link; {facts}",
                               cwd=cwd)
        self.assertIn(b"making a layer", err)
        self.assertRegex(out, rb"\A3\n[89]\d\d\nlink rxe0.*ACTIVE.*\nHello, world!\ncopied\n\Z")

        out, err = self.run_vm(*options, "--toolbox", "--", "sh", "-ec", facts, cwd=cwd)
        self.assertNotIn(b"making a layer", err)
        self.assertEqual(out, b"Hello, world!\ncopied\n")
        self.run_vm("--toolbox", "--", "sh", "-ec", "command -v iperf3; ! command -v hello")

    def test_a_failure_is_shown_and_not_cached(self):
        cwd = self.scratch()
        (cwd / "prepare").write_text("touch written\n")
        (cwd / "broken.deb").write_text("not an archive\n")
        for options, message in ((["--prepare", "prepare"], b"Read-only file system"),
                                 (["--prepare", "prepare"], b"Read-only file system"),
                                 (["--packages", "broken.deb"], b"0.deb")):
            self.assertIn(message, self.run_vm(*options, "--build-only", cwd=cwd, status=125)[1])

    def test_bad_usage_is_explained(self):
        for args, message in ((["--cpus", "0"], b"from 1 to 255"),
                              (["--packages", "hello; ls"], b"neither a package nor"),
                              (["--packages", "gone.deb"], b"no file 'gone.deb'"),
                              (["--prepare", "gone"], b"no file 'gone'"),
                              (["--kernel", "6.1"], b"or name a kernel's build directory")):
            self.assertIn(message, self.run_vm(*args, status=2)[1])


class OwnKernel(vm.Case):
    def setUp(self):
        home = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.kernel = kernel_build.make(home / "linux")

    def test_it_boots_with_its_own_modules_and_is_left_as_it_was(self):
        before = sorted(self.kernel.rglob("*"))
        out, _ = self.run_vm("--kernel", self.kernel, "--cpus", "1", "--", "sh", "-ec",
                             "echo $SOFTHCA_KERNEL $(nproc); modinfo -n rdma_rxe; rdma link; "
                             "! modprobe -q veth")
        self.assertRegex(out, rb"\A6\.12 1\n\S*/own/drivers/\S*\nlink rxe0.*ACTIVE")
        self.assertEqual(sorted(self.kernel.rglob("*")), before)

    def test_all_that_is_missing_is_named(self):
        kernel_build.configure(self.kernel, NET_9P=None, NET_UDP_TUNNEL=None, OVERLAY_FS=None,
                               RDMA_RXE="y", MODULE_SIG_FORCE="y")
        _, err = self.run_vm("--kernel", self.kernel, "--driver", "compat", "--packages", "hello",
                             status=125)
        for words in (b"lacks CONFIG_NET_9P\n", b"CONFIG_NET_UDP_TUNNEL (which CONFIG_VXLAN",
                      b"lacks CONFIG_OVERLAY_FS", b"RDMA_RXE built in", b"MODULE_SIG_FORCE"):
            self.assertIn(words, err)
        (self.kernel / own_kernel.IMAGE).unlink()
        self.assertIn(b"has no arch/x86/boot/bzImage",
                      self.run_vm("--kernel", self.kernel, status=125)[1])

    def test_what_it_can_do_without_is_only_mentioned(self):
        kernel_build.configure(self.kernel, VHOST_TASK=None)
        with mock.patch.object(own_kernel, "say") as say:
            own_kernel.check(own_kernel.load(self.kernel), "softhca", [])
        say.assert_called_once()
        self.assertIn("lacks CONFIG_VHOST_TASK", say.call_args[0][0])


class OtherHosts(vm.Case):
    def test_a_host_without_a_debian_mirror_is_told_one(self):
        with mock.patch.multiple(archive, run_contained=lambda _: "", update_host_lists=lambda: 0):
            with mock.patch.dict(os.environ, SOFTHCA_MIRROR=""):
                self.assertRaisesRegex(Failure, "set SOFTHCA_MIRROR", archive.find_mirror)
            with mock.patch.dict(os.environ, SOFTHCA_MIRROR="file:/srv/debian"):
                self.assertEqual(archive.find_mirror(), "file:/srv/debian")
