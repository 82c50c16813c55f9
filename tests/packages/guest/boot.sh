# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154
#
# The devices of prepare.sh's file come at boot, or with their interfaces.
is_on()
{
	[ "$(cat "/sys/class/infiniband/$1/parent" 2> /dev/null)" = "$2" ]
}

is_on hca0 eth0
says 3 failed systemctl is-active softhca.service
says 0 "devices.conf:4: 'wrong' is only one word" journalctl -b -u softhca.service
says 1 'hca1 waits for an interface called late0' softhca doctor

ip link add late0 type dummy
eventually is_on hca1 late0
ip link del late0
eventually test ! -e /sys/class/infiniband/hca1
ip link add late0 type veth peer late1
eventually is_on hca1 late0
eventually is_on rxe0 late1
ip link add other0 type dummy
udevadm settle
ip link set other0 name renamed0
eventually is_on hca2 renamed0

sed -i /wrong/d /etc/softhca/devices.conf
systemctl restart softhca.service
udevadm settle
eventually has_address_gid hca0
pings as_user

ip link del late0
ip link del renamed0
rmmod rdma_rxe
eventually rmmod softhca
