#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
#
# layer.sh TREE DIRECTORY PACKAGE...: runs as root in a new layer, with mounts and pids of its own.
# Installs the packages and given/*.deb in an overlay on TREE, then runs given/prepare in DIRECTORY.
set -eu
tree=$1 directory=$2
shift 2

mkdir -p lower root disk/upper disk/work
mount --bind "$tree" lower
# Without the features that would tie the upper directory to this machine's file system.
mount -t overlay overlay root \
	-o lowerdir=lower,upperdir=disk/upper,workdir=disk/work,index=off,metacopy=off,redirect_dir=off ||
	{ echo "set SOFTHCA_CACHE to a directory that isn't on overlayfs or NFS"; exit 1; }
mount -t proc proc root/proc
mount --rbind /dev root/dev
for temporary in run tmp var/lib/apt/lists var/cache/apt; do
	mount -t tmpfs tmpfs root/$temporary
done
mkdir root/run/given root/run/work
mount --bind given root/run/given
mount --bind -o ro "$directory" root/run/work

# Reach the mirror as this machine does.
for file in /etc/resolv.conf /etc/hosts; do
	[ ! -e $file ] || mount --bind -o ro $file root$file
done
echo 'APT::Cmd::Pattern-Only "true";' > root/run/apt.conf
if [ -e /etc/ssl/certs/ca-certificates.crt ]; then
	cp /etc/ssl/certs/ca-certificates.crt root/run/
	echo 'Acquire::https::CaInfo "/run/ca-certificates.crt";' >> root/run/apt.conf
fi

# No package may start a service here, or load a module. DKMS builds for every guest's kernel.
inside()
{
	setpriv --bounding-set -sys_module unshare --root=root --wd=/run/work \
		env -u TMPDIR HOME=/root APT_CONFIG=/run/apt.conf autoinstall_all_kernels=yes "$@"
}
printf '#!/bin/sh\nexit 101\n' > root/usr/sbin/policy-rc.d
chmod +x root/usr/sbin/policy-rc.d

for file in given/*.deb; do
	[ ! -e "$file" ] || set -- "$@" "/run/$file"
done
inside apt-get -qq update
[ $# = 0 ] || inside apt-get install --yes --no-install-recommends -oDpkg::Use-Pty=0 \
	-oDpkg::Options::=--force-unsafe-io "$@"
[ ! -e given/prepare ] || inside bash -e /run/given/prepare
rm root/usr/sbin/policy-rc.d
