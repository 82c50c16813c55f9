#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
#
# Runs in the guest before the command: settings, the NIC, and the RDMA device on it.
set -eu
# shellcheck source=/dev/null
. /run/softhca/environment

echo "$SOFTHCA_HOSTNAME" > /proc/sys/kernel/hostname
echo "$SOFTHCA_HOSTNAME" > /etc/hostname
printf '127.0.0.1 localhost\n::1 localhost\n%s %s\n' "$SOFTHCA_ADDR4" "$SOFTHCA_HOSTNAME" > /etc/hosts
: > /etc/resolv.conf
echo 1048576 > /proc/sys/vm/max_map_count
echo 8 > /proc/sys/vm/nr_hugepages
echo 0 > /proc/sys/net/ipv6/conf/all/accept_dad
echo 0 > /proc/sys/net/ipv6/conf/default/accept_dad
echo 0 > "/proc/sys/net/ipv6/conf/$SOFTHCA_NETDEV/accept_dad"

# The loader searches /usr/lib by itself, and ldconfig is slow under emulation.
for library in /usr/local/lib/*.so* /usr/local/lib/*/*.so*; do
	if [ -e "$library" ]; then
		ldconfig
		break
	fi
done

ip -batch - <<END
link set lo up
link set $SOFTHCA_NETDEV mtu 9000 up
address add $SOFTHCA_ADDR4/24 dev $SOFTHCA_NETDEV
address add $SOFTHCA_ADDR6/64 dev $SOFTHCA_NETDEV nodad
END

case $SOFTHCA_DRIVER in
none) exit 0 ;;
softhca) type=softhca module=softhca ;;
*) type=rxe module=rdma_rxe ;;
esac
# Linux 6.12 has its fast CRC in a module, which udev would load.
modprobe -q crc32_pclmul || true
modprobe -a ib_uverbs rdma_ucm $module
rdma link add "$SOFTHCA_DEVICE" type $type netdev "$SOFTHCA_NETDEV"

# ib_core fills in the GIDs from a work queue. An unused entry reads as zeros, or not at all.
port=/sys/class/infiniband/$SOFTHCA_DEVICE/ports/1
device_is_up()
{
	read -r _ state < "$port/state"
	gids=$(cat "$port"/gids/? 2> /dev/null || true)
	[ "$state" = ACTIVE ] || return 1
	for prefix in fe80: :ffff:c000:02 2001:0db8:; do
		case $gids in
		*$prefix*) ;;
		*) return 1 ;;
		esac
	done
}

tries=200
until device_is_up; do
	tries=$((tries - 1))
	if [ $tries = 0 ]; then
		printf '%s did not come up: its port is %s, with the GIDs\n%s\n' \
			"$SOFTHCA_DEVICE" "$state" "$gids"
		exit 1
	fi
	sleep 0.05
done
