# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154
#
# The manual's three lines, from a machine with nothing of softhca.
says 1 'not found' modinfo softhca
eval "$install_line --yes"
eval "$add_line"
eventually has_address_gid hca0
pings
says 0 'libibverbs opens hca0' softhca doctor
