# SPDX-License-Identifier: GPL-2.0
"""The guest runner behind scripts/softhca-vm. See Documentation/guest.md."""
