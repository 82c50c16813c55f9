# SPDX-License-Identifier: GPL-2.0
"""Real programs on one device, over each link, and between two network namespaces."""

import case
from nvme import NvmeOverFabrics
from workloads import StockPrograms, VerifiedData


class LocalLink(StockPrograms, VerifiedData, NvmeOverFabrics, case.Case):
    link = "local"


class ForcedWire(StockPrograms, VerifiedData, NvmeOverFabrics, case.OnForcedWire):
    pass


class Namespaces(StockPrograms, VerifiedData, case.BetweenNamespaces):
    pass
