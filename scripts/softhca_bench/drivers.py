# SPDX-License-Identifier: GPL-2.0
"""The drivers that take turns. Only one is loaded at a time, since each wants UDP port 4791."""

from dataclasses import dataclass

# The drop-in has the name of the kernel's module, and hides it from modprobe.
STOCK_RXE = "/lib/modules/$(uname -r)/kernel/drivers/infiniband/sw/rxe/rdma_rxe.ko*"
UNLOAD = """for device in /sys/class/infiniband/*; do
        [ ! -e $device ] || rdma link delete ${device##*/}
    done
    for module in rdma_rxe softhca; do
        # Worker threads, which hold the module, end a moment after their QPs.
        for try in 1 2 3 4 5 6 7 8 9 10; do
            [ ! -e /sys/module/$module ] || rmmod $module || sleep 0.3
        done
        [ ! -e /sys/module/$module ]
    done"""


@dataclass(frozen=True)
class Driver:
    load: str
    link_type: str
    device_prefix: str


SOFTHCA, DROP_IN, RXE = "softhca", "drop-in", "rxe"
# The limits, such as memcpy and TCP, need no driver but have a turn like one.
LIMIT = "limit"
DRIVERS = {
    SOFTHCA: Driver("modprobe softhca", "softhca", "hca"),
    RXE: Driver(f"modprobe -a $(modinfo -F depends {STOCK_RXE} | tr , ' '); insmod {STOCK_RXE}",
                "rxe", "rxe"),
    DROP_IN: Driver("modprobe rdma_rxe; test -e /sys/module/softhca/holders/rdma_rxe",
                    "rxe", "rxe"),
}
