# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154
#
# Secure Boot has its effect on modules by locking the kernel down. The tree has no openssl, so
# DKMS has signed nothing.
rmmod rdma_rxe
eventually rmmod softhca
echo integrity > /sys/kernel/security/lockdown
says 1 'rejected\|not permitted' modprobe softhca
says 1 'Secure Boot, and the softhca module is unsigned' softhca doctor
