#!/bin/sh
# enter.sh WORK COMMAND...: runs a command in the image, whose files are in WORK/root.
#
# It runs in namespaces of its own, so its mounts and processes end with it. Whatever the command
# needs from this computer is under /run, which is in memory and never becomes part of the image.
set -eu
work=$1 root=$1/root
shift
mount -t proc proc "$root/proc"
mount -t tmpfs -o mode=755 none "$root/run"
mount -t tmpfs -o mode=755 none "$root/dev"
for device in null zero random urandom; do
    touch "$root/dev/$device"
    mount --bind "/dev/$device" "$root/dev/$device"
done
ln -s /proc/self/fd "$root/dev/fd"
mkdir -p "$root/run/source" "$root/run/work" "$root/run/systemd/resolve"
mount --bind "$(dirname "$0")/.." "$root/run/source"
mount --bind "$work" "$root/run/work"
mount --bind /etc/hosts "$root/etc/hosts"
cp /etc/resolv.conf "$root/run/systemd/resolve/stub-resolv.conf"
cp /etc/ssl/certs/ca-certificates.crt "$root/run/certificates.crt"
export HOME=/run/home TMPDIR=/tmp PIP_CERT=/run/certificates.crt DEBIAN_FRONTEND=noninteractive
# A driver's installer must not load or unload modules in this computer's kernel.
exec setpriv --bounding-set -sys_module chroot "$root" "$@"
