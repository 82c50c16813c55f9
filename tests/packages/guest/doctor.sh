# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154
#
# Each fault is made for real, named by the doctor, and mended.
provider=$(echo /usr/lib/*/libibverbs/libsofthca-rdmav*.so)
mv "$provider" /tmp/provider
says 1 'there is no provider' softhca doctor
mv /tmp/provider "${provider%rdmav*}rdmav25.so"
says 1 'the provider is for another rdma-core' softhca doctor
mv "${provider%rdmav*}rdmav25.so" "$provider"

says 1 'the memlock limit is low, 64K' as_user prlimit --memlock=65536 softhca doctor

chmod 600 /dev/infiniband/uverbs0
says 1 'no permission to open /dev/infiniband/uverbs0' as_user softhca doctor
chmod 666 /dev/infiniband/uverbs0

ip link add bare0 type dummy
echo 'hca1 bare0' > /etc/softhca/devices.conf
says 1 'only root can add devices' as_user softhca apply
says 0 'added hca1 on bare0' softhca apply
says 1 'bare0, which is down' softhca doctor hca1
ip link set bare0 up
says 1 'hca1 has no address' softhca doctor
ip link add link bare0 name vlan5 type vlan id 5
echo 'hca2 vlan5' > /etc/softhca/devices.conf
says 1 'devices.conf:1: .*VLAN' softhca apply
echo '# none' > /etc/softhca/devices.conf
ip link del bare0
eventually test ! -e /sys/class/infiniband/hca1
