# SPDX-License-Identifier: GPL-2.0
"""softhca apply, and its file."""

import json
import shutil

import computer
import machine
from computer import FILE

CLEAN = "# name interface\nhca1 eth1\nrxe0 eth2 rxe\n"


class File(computer.Case):
    def test_as_people_and_editors_write_it(self):
        for text in (CLEAN, CLEAN.replace("\n", "\r\n"), CLEAN.replace("\n", "\r"), CLEAN.rstrip(),
                     "\ufeffhca1 eth1\r\nrxe0 eth2 rxe", CLEAN.replace("\n", " \t\n\n  "),
                     CLEAN.replace(" ", "\t"), CLEAN.replace(" ", "\u00a0"),
                     "hca1 eth1 softhca# one\nrxe0 eth2 rxe # two",
                     "# caf\u00e9\n".encode("latin-1") + CLEAN.encode()):
            self.write(FILE, text)
            self.assertEqual(self.table("apply", "--check"), ["hca1 eth1 softhca", "rxe0 eth2 rxe"],
                             text)
        self.assertEqual(self.calls(), [])

    def test_json(self):
        self.write(FILE, "hca0 eth0\nhca1 eth1\nhca2 eth2\nhca5 vlan5\nbad\n")
        for words, states in ((["--check"], ["declared"] * 4),
                              ([], ["present", "added", "waiting", "failed"])):
            status, out, err = self.softhca("apply", "--json", *words)
            report = json.loads(out)
            self.assertEqual((status, [each["state"] for each in report["devices"]]), (1, states))
            self.assertEqual([f"softhca: {line}" for line in report["complaints"]],
                             err.splitlines())

    def test_the_shipped_file_declares_nothing(self):
        self.assertEqual(self.succeeds("apply", "--file", machine.TOOLS / "devices.conf"), "")

    def test_a_bad_line_is_named_and_spoils_no_other(self):
        for line, cause in (("hca2", "only one word"), ("hca2,eth2", "only one word"),
                            ("hca2 type softhca netdev eth2", "too many words"),
                            ("hca2, eth2", "has ',' in it"), ('hca2 "eth2"', "has '\"' in it"),
                            ("hca2 = eth2", "has '=' in it"), ("hca2 eth\u200b2", "U+200B"),
                            ("../x eth2", "has '/' in it"), ("hca2 --help", "starts with '-'"),
                            ("h" * 64 + " eth2", "longer than 63"),
                            ("hca2 " + "e" * 16, "longer than 15"),
                            ("hca2 eth2 roce", "'roce' is not a type"),
                            ("rxe2 eth2", "add the type rxe"),
                            ("hca1 eth2", f"declared already, at {self.at(FILE)}:1"),
                            ("hca2 eth1", "has a device already")):
            self.write(FILE, f"hca1 eth1\r\n\r\n{line}\r\nhca3 eth3\r\n")
            status, out, err = self.softhca("apply", "--check")
            self.assertEqual((status, out), (1, "hca1 eth1 softhca\nhca3 eth3 softhca\n"), line)
            self.assertRegex(err, rf"\Asofthca: \S*{FILE}:3: .*\n\Z")
            self.assertIn(cause, err)

    def test_files_that_cannot_be_read(self):
        self.fails(1, "No such file", "apply")
        self.fails(1, "Is a directory", "apply", "--file", self.home)
        self.write(FILE, CLEAN.encode("utf-16"))
        self.fails(1, "save it as UTF-8", "apply")


class Adding(computer.Case):
    def test_only_what_is_missing_and_possible_is_added(self):
        self.write(FILE, "hca0 eth0\nhca1 eth1\nhca2 late0\n")
        self.assertEqual(self.table("apply"), ["hca0 is on eth0 already", "added hca1 on eth1",
                                               "hca2 waits for an interface called late0"])
        self.succeeds("apply")
        self.assertEqual(self.calls(), ["rdma link add hca1 type softhca netdev eth1"])

    def test_an_interface_gets_only_its_own_device(self):
        self.write(FILE, "hca1 eth1\nhca2 lo\n")
        self.assertEqual(self.table("apply", "--", "lo"), ["added hca2 on lo"])
        self.assertEqual(self.table("apply", "--", "eth9"), ["no device is declared for eth9"])
        self.fails(2, "a file comes after --file", "apply", FILE)

    def test_each_failure_is_named_and_the_rest_go_on(self):
        self.write("/sys/class/infiniband/mlx5_0/node_desc", "")
        self.write(FILE, "bad\nhca5 vlan5\nhca0 lo\nmlx5_0 eth0\nhca1 eth1\n")
        status, out, err = self.softhca("apply")
        self.assertEqual((status, out), (1, "added hca1 on eth1\n"))
        self.assertRegex(err, r"\A.*:1: .*one word.*\n.*:2: .*VLAN.*\n.*:3: .*exists on eth0.*\n"
                              r".*:4: .*another driver.*\n\Z")

    def test_a_module_that_does_not_load(self):
        shutil.rmtree(self.at("/sys/module"))
        self.program("modprobe", "echo Key was rejected by service; exit 1")
        self.write(FILE, "hca1 eth1\n")
        self.fails(1, "Key was rejected by service; see 'softhca doctor'", "apply")

    def test_the_type_rxe_never_gives_the_kernels(self):
        self.write(FILE, "rxe0 eth1 rxe\n")
        self.program("modinfo", "echo ib_core,udp_tunnel")
        self.fails(1, "the drop-in is not installed", "apply")
        self.write("/sys/module/rdma_rxe/refcnt", "0")
        self.fails(1, "the kernel's rxe is loaded", "apply")
        self.assertEqual(self.calls(), ["modinfo -Fdepends rdma_rxe"])
        self.write("/sys/module/softhca/holders/rdma_rxe", "")
        self.assertEqual(self.table("apply"), ["added rxe0 on eth1"])
