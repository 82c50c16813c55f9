# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154
#
# What a script that was written for rxe does.
rdma link del hca0
modprobe rdma_rxe
rdma link add rxe0 type rxe netdev eth0
[ -e /sys/class/infiniband/rxe0/force_wire ]
eventually has_address_gid rxe0
pings as_user
says 0 'libibverbs opens rxe0' softhca doctor
