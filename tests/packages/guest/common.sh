# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154
#
# Comes before the other steps, in one script whose first lines set their variables.
set -Eeuo pipefail
trap 'echo "failed at ${SECONDS} s: $BASH_COMMAND"' ERR
umount -l "$SOFTHCA_SRC" "$SOFTHCA_BUILD" "$checkout"
unset RDMA_CORE_SRC

sudo()
{
	"$@"
}

# as_user COMMAND...: with Debian's limit on locked memory, and its PATH.
as_user()
{
	prlimit --memlock=8388608 setpriv --reuid 65534 --regid 65534 --clear-groups \
		env PATH=/usr/bin:/bin "$@"
}

eventually()
{
	local deadline=$((SECONDS + 240))
	until "$@"; do
		[ $SECONDS -lt $deadline ] || { echo "waited in vain for: $*"; return 1; }
		/bin/sleep 0.2
	done
}

# says STATUS PATTERN COMMAND...
says()
{
	local status=0 output
	output=$("${@:3}" 2>&1) || status=$?
	if [ $status != "$1" ] || ! grep -q -- "$2" <<< "$output"; then
		printf '%s\n' "wanted status $1 and '$2' from: ${*:3}" "got status $status and:" "$output"
		return 1
	fi
}

is_listening()
{
	[[ $(rdma resource show cm_id) == *LISTEN* ]]
}

# pings [RUNNER]: the manual's line, whose pause here lasts for as long as the server needs.
pings()
{
	local output
	output=$(${1:-} bash -ec "$(declare -f is_listening eventually)
		sleep() { eventually is_listening; }; $rping_line; wait \$!")
	[ "$(grep -c '^ping data' <<< "$output")" = 3 ]
}

has_address_gid()
{
	[[ $(cat /sys/class/infiniband/"$1"/ports/1/gids/? 2> /dev/null) == *:ffff:c000:* ]]
}
