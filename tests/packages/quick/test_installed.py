# SPDX-License-Identifier: GPL-2.0
"""Guests in which softhca is installed as on a user's machine. Each way boots on both kernels."""

import shutil

import installing
from installing import CHECKOUT, GUEST, run
from softhca_vm import cache

PLAIN = ["first_use", "doctor", "dropin", "removal"]
WITH_SYSTEMD = ["boot", "first_use", "dropin", "lockdown", "removal"]
CLONE = "/root/my clone"
# Without the tree's copy of rdma-core, so that it is fetched.
INSTALL = f"""
cp -R softhca '{CLONE}'
cd '{CLONE}'
rm -rf /usr/src/rdma-core
before=$(find . | sort)
make install DROPIN=1 | tail -n 1 | grep '^install: softhca .* with the drop-in, for Linux 6.* 7'
[ "$(find . | sort)" = "$before" ]
"""


class Installed(installing.Case):
    def check(self, kernel, systemd, options, install, remove):
        script = self.home / "prepare"
        script.write_text(install + (GUEST / "prepare.sh").read_text())
        self.boot(["--kernel", kernel, "--prepare", script, *options, *["--systemd"] * systemd],
                  WITH_SYSTEMD if systemd else PLAIN, remove=remove)

    def packages(self, kernel, systemd):
        self.check(kernel, systemd, [f"--packages={deb}" for deb in self.debs().values()], "",
                   f"apt-get remove --yes {' '.join(installing.NAMES)}")

    def clone(self, kernel, systemd):
        listing = self.succeeds(run("git", "ls-files", "-z"))
        names = [name for name in listing.split("\0") if (CHECKOUT / name).is_file()]
        for name in names:
            (self.home / "softhca" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, self.home / "softhca" / name)
        # A layer is known by its script, so that has to change with what is installed.
        state = cache.digest(b"".join((CHECKOUT / name).read_bytes() for name in names
                                      if not name.startswith(("tests/", "Documentation/"))))
        self.check(kernel, systemd, [], f"# {state}{INSTALL}", f"make -C '{CLONE}' uninstall")

    def test_packages_on_6_12(self):
        self.packages("6.12", systemd=False)

    def test_packages_on_7_3_with_systemd(self):
        self.packages("7.3", systemd=True)

    def test_clone_on_6_12_with_systemd(self):
        self.clone("6.12", systemd=True)

    def test_clone_on_7_3(self):
        self.clone("7.3", systemd=False)
