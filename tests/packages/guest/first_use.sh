# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154
#
# The manual's second and third lines, and what an ordinary user can then do.
echo '# none' > /etc/softhca/devices.conf
[ ! -e /sys/module/softhca ]
eval "$add_line"
eventually has_address_gid hca0
pings as_user
says 0 'libibverbs opens hca0' as_user softhca doctor
says 0 hca0 as_user softhca top
as_user python3 -c 'import softhca'
# shellcheck disable=SC2046
gcc -x c -o /tmp/program - $(pkgconf --cflags --libs libsofthca) <<'END'
#include <infiniband/softhcadv.h>
#include <rdma/softhca-abi.h>
int main(void) { return !softhcadv_is_supported(ibv_get_device_list(0)[0]); }
END
as_user /tmp/program
