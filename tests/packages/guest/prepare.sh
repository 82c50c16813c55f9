# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154
#
# Runs on the host's CPU, after the installation, into the same layer.
printf '\357\273\277# Saved on Windows\r\n\r\nhca0 eth0  # first\r\nwrong\r\n%s\r\n%s\r\n%s' \
	'hca1	late0' 'hca2 renamed0 softhca' 'rxe0 late1 rxe' > /etc/softhca/devices.conf

# Removal runs depmod, which an emulated CPU would spend minutes in.
for modules in /usr/lib/modules/*; do
	rm -rf "$modules"/kernel/{sound,net/{netfilter,wireless,mac80211,bluetooth}} \
		"$modules"/kernel/drivers/{gpu,media,iio,hwmon,usb,staging,comedi,input,hid,platform} \
		"$modules"/kernel/drivers/{scsi,infiniband/hw,net/{ethernet,wireless,usb,can}} \
		"$modules"/kernel/fs/{xfs,btrfs,bcachefs,ocfs2,smb,f2fs,ceph,gfs2}
	depmod "${modules##*/}"
done
