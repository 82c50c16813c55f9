#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
#
# debug_kernel.sh TARBALL CONFIG: runs in the toolbox, and builds Linux in the working directory.
set -eu
tarball=$1 config=$2

[ -e Makefile ] || tar -xf "$tarball" --strip-components=1 --no-same-owner
make -s allnoconfig KCONFIG_ALLCONFIG="$config"
if grep '^CONFIG_' "$config" | grep -vxFf .config; then
	echo "this kernel didn't take the options above"
	exit 1
fi
# KVM is configured only for what it selects, and need not be compiled.
make -s -j"$(nproc)" --jobserver-style=pipe CONFIG_KVM= bzImage modules
