# SPDX-License-Identifier: GPL-2.0
"""What "make deb" and "make install" produce, and how they fail."""

import shutil

import installing
from installing import CHECKOUT, GUEST, make, run


class Building(installing.Case):
    def files(self, deb):
        listing = self.succeeds(run("dpkg-deb", "--contents", deb))
        return [line.split()[5][1:] for line in listing.splitlines() if line[0] != "d"]

    def in_toolbox(self, *argv):
        return run("scripts/softhca-vm", "--toolbox", "--", *argv)

    def test_five_packages_and_one_line(self):
        self.assertEqual(sorted(self.debs()), installing.NAMES)
        self.assertRegex(installing.make_deb().stdout.splitlines()[-1], r"^deb: built 5 packages")

    def test_the_drop_in_comes_only_when_asked_for(self):
        for name, deb in self.debs().items():
            relations = self.succeeds(run("dpkg-deb", "--field", deb, "Depends", "Recommends"))
            self.assertNotIn("rxe", relations, name)
        self.assertNotIn("rxe", installing.three_lines()[0])

    def test_the_provider_is_tied_to_its_rdma_core_and_leaves_no_conffile(self):
        deb = self.debs()["libsofthca1"]
        self.assertRegex(self.succeeds(run("dpkg-deb", "--field", deb, "Depends")),
                         r"libibverbs1 \(>= [\d.]+\), libibverbs1 \(<< \d+~\)")
        self.assertNotIn("conffiles", self.succeeds(run("dpkg-deb", "--info", deb)))

    def test_a_staged_install_has_the_files_of_the_packages(self):
        debs = self.debs()
        del debs["softhca-rxe-dkms"]
        packaged = {path.removesuffix(".gz") for deb in debs.values() for path in self.files(deb)
                    if not path.startswith(("/usr/share/doc/", "/usr/share/libsofthca1/"))}
        self.succeeds(self.in_toolbox("make", "install", f"DESTDIR={self.home}/root"))
        root = self.home / "root"
        self.assertEqual({f"/{path.relative_to(root)}" for path in root.rglob("*")
                          if not path.is_dir()}, packaged)

    def test_installing_twice_and_uninstalling_leave_the_system_as_it_was(self):
        self.debs()
        # The name makes it a script that no cached layer has run.
        (self.home / "script").write_text(f"# {self.home}\n{(GUEST / 'reinstall.sh').read_text()}")
        self.succeeds(run("scripts/softhca-vm", "--prepare", self.home / "script", "--toolbox",
                          "--", "true"))

    def test_the_source_of_another_rdma_core_is_refused(self):
        (self.home / "CMakeLists.txt").write_text('set(IBVERBS_PABI_VERSION "3")\n')
        result = self.in_toolbox("sh", "-c", 'ln -s "$0" /run/other && make -C provider '
                                 "RDMA_CORE_SRC=/run/other O=/run/out", self.home)
        self.assertNotEqual(result.returncode, 0)
        self.assertIn("the source of another rdma-core", result.stdout)

    def test_a_failed_build_says_so_and_leaves_no_old_package(self):
        copy = self.home / "softhca"
        shutil.copytree(CHECKOUT, copy, ignore=shutil.ignore_patterns(".*", "dist", "*tests"))
        (copy / "dist").mkdir()
        (copy / "dist/softhca_0.0_all.deb").touch()
        (copy / "provider/ah.c").write_text("#error broken on purpose\n")
        result = make("deb", cwd=copy)
        self.assertNotEqual(result.returncode, 0)
        self.assertIn("broken on purpose", result.stdout)
        self.assertIn("deb: the packages were not built", result.stdout)
        self.assertEqual(list((copy / "dist").iterdir()), [])
