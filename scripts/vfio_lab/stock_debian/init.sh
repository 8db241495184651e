#!/bin/busybox sh
# This initramfs only mounts the disk, and hands over to systemd.
set -e
/bin/busybox --install -s /bin
mount -t devtmpfs devtmpfs /dev
for module in /modules/*; do insmod "$module"; done
mkdir /disk
mount -t ext4 /dev/vda /disk
mount --move /dev /disk/dev
exec switch_root /disk /sbin/init
