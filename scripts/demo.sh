#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
#
# Runs in a guest: shows the device that the runner added, and moves data over it.
set -eu
device=${SOFTHCA_DEVICE:?run this with "make demo"}
pings=5

show()
{
	printf '\n$ %s\n' "$*"
	"$@"
}

# serve PATTERN COMMAND...: start a server, and wait until the list of listeners matches.
serve()
{
	pattern=$1
	shift
	printf '\n$ %s &' "$*"
	"$@" > /tmp/server.log 2>&1 &
	server=$!
	until { ss -ltn; rdma resource show cm_id; } | grep -q "LISTEN.*$pattern"; do
		if ! kill -0 $server 2> /dev/null; then
			cat /tmp/server.log
			exit 1
		fi
		sleep 0.1
	done
}

# client COMMAND...: run it into /tmp/client.log. Both it and the server must succeed.
client()
{
	status=0
	show "$@" > /tmp/client.log 2>&1 || status=$?
	cat /tmp/client.log
	if [ $status != 0 ] || ! wait $server; then
		cat /tmp/server.log
		echo "demo: $1 failed"
		exit 1
	fi
}

show rdma link show
show ibv_devinfo -d "$device"

serve :7174 rping -s -V -C $pings -a "$SOFTHCA_ADDR4"
client rping -c -V -v -C $pings -a "$SOFTHCA_ADDR4"
verified=$(grep -c '^ping data' /tmp/client.log)
[ "$verified" = $pings ]

serve :18515 ib_write_bw -F -d "$device" -n 2000
client ib_write_bw -F -d "$device" -n 2000 "$SOFTHCA_ADDR4"
rate=$(awk '$1 == 65536 { print int($4) }' /tmp/client.log)
[ "$rate" -gt 0 ]

echo
echo "demo: $device on Linux $SOFTHCA_KERNEL ($SOFTHCA_ACCEL): rping verified $verified pings," \
	"ib_write_bw moved $rate MiB/s"
