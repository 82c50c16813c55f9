# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154
#
# Removal brings the kernel's rxe back without a reboot, and leaves nothing that acts.
cp -R /usr/share/softhca /tmp/command
eval "$remove" > /tmp/removal.log 2>&1 || { cat /tmp/removal.log; false; }
[ ! -e /sys/module/softhca ]
for modules in /usr/lib/modules/*; do
	says 0 /kernel/drivers/infiniband/sw/rxe/ modinfo -k "${modules##*/}" -n rdma_rxe
	says 1 'not found' modinfo -k "${modules##*/}" softhca
done

rdma link add rxe0 type rxe netdev eth0
[ ! -e /sys/class/infiniband/rxe0/force_wire ]
eventually has_address_gid rxe0
pings
[ -z "$(ibv_devices 2>&1 > /dev/null)" ]
says 1 "the kernel's rxe is loaded" /tmp/command/softhca doctor

says 0 '# none' cat /etc/softhca/devices.conf
left=$(find /usr/{bin,include,libexec,share,src} /etc/libibverbs.d /var/lib/{,dkms} \
	/usr/lib/{python3/dist-packages,systemd/system,udev/rules.d,*-linux-gnu/{,libibverbs}} \
	/usr/share/man/man? /usr/include/{infiniband,rdma} -maxdepth 1 -name '*softhca*')
[ -z "$left" ] || { echo "left behind: $left"; false; }
