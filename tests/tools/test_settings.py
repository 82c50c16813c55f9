# SPDX-License-Identifier: GPL-2.0
"""softhca fault and softhca strict"""

import errno
from unittest import mock

import machine
from softhca_cli import driver, settings


class Settings(machine.Case):
    def setUp(self):
        super().setUp()
        self.file = self.home / "sys/hca0" / self.name
        self.file.write_text("off\n")

    def sets(self, words, line, shown):
        for typed in (words, shown):
            self.file.write_text("earlier=1\n")
            self.assertEqual(self.table(self.command, "hca0", *typed.split()), [shown])
            self.assertEqual(self.file.read_text(), f"{line}\n")
        self.assertEqual(self.table(self.command, "hca0"), [shown])

    def refuses(self, valid, *words):
        self.fails(2, valid, self.command, "hca0", *words)
        self.assertEqual(self.file.read_text(), "off\n")


class Fault(Settings):
    command, name = "fault", "faults"

    def test_friendly_values(self):
        for case in (
                ("drop=5% seed=7", "drop=50000ppm seed=7", "drop=5% seed=7"),
                ("DROP=.1% rnr=1ppm", "drop=1000ppm rnr=1ppm", "drop=0.1% rnr=0.0001%"),
                ("corrupt=99.9999%", "corrupt=999999ppm", "corrupt=99.9999%"),
                ("drop=@3 qp=0x11", "drop=@3 qp=17", "drop=@3 qp=17"),
                ("delay=10% delay_by=0.005s", "delay=100000ppm delay_us=5000",
                 "delay=10% delay_by=5ms"),
                ("status=REM_ACCESS_ERR@3", "status=@3 status_code=10", "status=REM_ACCESS_ERR@3"),
                ("status=ibv_wc_retry_exc_err", "status=1000000ppm status_code=12",
                 "status=RETRY_EXC_ERR"),
                ("status=GENERAL_ERR@5%", "status=50000ppm status_code=21",
                 "status=GENERAL_ERR@5%"),
                ("port=Down opcode=ack,WRITE type=rc", "port=down opcode=write,ack type=rc",
                 "port=down opcode=write,ack type=rc"),
                ("OFF", "off", "off")):
            self.sets(*case)

    def test_a_cgroup_is_its_directory(self):
        directory = self.mkdir("a tenant")
        self.succeeds("fault", "hca0", "fatal=qp", f"cgroup={directory}")
        self.assertEqual(self.file.read_text(), f"fatal=qp cgroup={directory.stat().st_ino}\n")

    def test_json(self):
        self.assertEqual(self.json("fault", "hca0"), {"device": "hca0", "faults": {}})
        self.assertEqual(self.json("fault", "hca0", "status=@2", "seed=7")["faults"],
                         {"status": "GENERAL_ERR@2", "seed": 7})

    def test_mistakes_change_nothing(self):
        for valid, *words in (
                ("drop, duplicate, reorder", "dorp=5%"), ("off by itself", "off"),
                ("given twice", "rnr=@1"),
                *(("such as 5%", f"drop={value}") for value in (
                    "", "5", "0.05", "101%", "-1%", "0.00001%", "0,5%", "1.2.3%", "@0", "@1.5",
                    "@4294967296", "nan%", "\u0665%", "9" * 5000 + "%", "5% seed=1", "\033[2J")),
                *(("1us to 10s", f"delay_by={value}") for value in ("5", "0ms", "11s", "0.5us")),
                *(("REM_ACCESS_ERR", f"status={value}")
                  for value in ("REM_ACCESS", "WR_FLUSH_ERR", "10", "FATAL_ERR@", "FATAL_ERR@0")),
                ("1 to 16777215", "qp=0"), ("1 to 16777215", "qp=0x1000000"),
                ("0 to 4294967295", "seed=0x"), ("qp or device", "fatal=cq"), ("down", "port=up"),
                ("send,write,read", "opcode=write,"), ("rc,uc,ud,xrc", "type=dc"),
                ("is not a cgroup", f"cgroup={self.root}/none")):
            self.refuses(valid, "rnr=1%", *words)
        self.refuses("name no fault", "qp=17", "seed=1")
        self.fails(2, "name a device", "fault", "drop=5%")

    def test_what_the_driver_lacks_or_refuses(self):
        self.fails(1, "no softhca device called 'mlx5_0'", "fault", "mlx5_0", "off")
        self.fails(1, "too old", "fault", "hca1", "off")
        for code, status, cause in ((errno.EACCES, 1, "only an administrator"),
                                    (errno.EINVAL, 2, "the driver refused 'off'")):
            with mock.patch.object(driver, "open", side_effect=OSError(code, ""), create=True):
                self.fails(status, cause, "fault", "hca0", "off")


class Strict(Settings):
    command, name = "strict", "strict"

    def test_friendly_values(self):
        for case in (("on", "late_us=1000", "on late=1ms"),
                     ("max_sge=2 late=250\u00b5s", "late_us=250 max_sge=2",
                      "on late=250us max_sge=2"),
                     ("max_inline=0 max_mr_size=1M", "max_inline=0 max_mr_size=1048576",
                      "off max_inline=0 max_mr_size=1048576"), ("off", "off", "off")):
            self.sets(*case)

    def test_json(self):
        self.assertEqual(self.json("strict", "hca0", "on", "max_qp=4"),
                         {"device": "hca0", "on": True, "strict": {"late": "1ms", "max_qp": 4}})

    def test_mistakes_change_nothing(self):
        for valid, *words in (("max_pd, max_qp", "max_qps=1"), ("1 to 32", "max_sge=33"),
                              ("1 to 131072", "on", "max_qp=0"), ("1us to 1s", "late=2s"),
                              ("1 to 16T", "max_mr_size=big"), ("neither", "on", "off"),
                              ("neither", "off", "late=1ms")):
            self.refuses(valid, *words)


class Documents(machine.Case):
    def test_every_key_is_described(self):
        texts = [(machine.TOOLS / name).read_text()
                 for name in ("softhca.8", "../Documentation/faults.md")]
        for command, keys in (("fault", settings.FAULT_KEYS), ("strict", settings.STRICT_KEYS)):
            for text in (self.succeeds(command, "--help"), *texts):
                for key in keys:
                    self.assertRegex(text, rf"\b{key}\b")
