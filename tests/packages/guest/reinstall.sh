# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# Runs as a layer's script, in the checkout. The stand-in for DKMS saves minutes of compiling.
set -xo pipefail
mkdir /tmp/bin
printf '#!/bin/sh\necho "$@" >> /tmp/dkms.log\n' > /tmp/bin/dkms
chmod +x /tmp/bin/dkms
PATH=/tmp/bin:$PATH

everything()
{
	find /etc /usr /var/lib -xdev | sort
}

refuses()
{
	if make "${@:2}" > /tmp/said 2>&1; then
		false
	fi
	grep "$1" /tmp/said
}

everything > /tmp/before
refuses 'nothing was installed' uninstall
refuses 'DROPIN is 1 or 0' install DROPIN=yes
make install DROPIN=1
[ -L /etc/systemd/system/multi-user.target.wants/softhca.service ]
python3 -m compileall -q /usr/lib/python3/dist-packages/softhca
make uninstall
everything | diff /tmp/before -

# A second installation keeps the drop-in and the user's devices, and first removes the old module.
make install DROPIN=1
echo 'hca0 eth0' >> /etc/softhca/devices.conf
mkdir -p "/var/lib/dkms/softhca/$(make -s -C dkms version)"
: > /tmp/dkms.log
make install
[ "$(cut -d/ -f1 /tmp/dkms.log | head -n 3 | xargs)" = \
	'remove softhca install softhca install softhca-rxe' ]
grep -x 'hca0 eth0' /etc/softhca/devices.conf
make uninstall | grep 'but for your /etc/softhca/devices.conf'
rm -r /var/lib/dkms/softhca /etc/softhca
everything | diff /tmp/before -

dpkg -i dist/libsofthca1_*.deb
refuses 'the package libsofthca1 is installed' install
