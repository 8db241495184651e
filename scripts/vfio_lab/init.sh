#!/bin/busybox sh
# The lab's initramfs: loads every module that the lab needs, and moves to its disk.
set -e
/bin/busybox --install -s /bin
mount -t devtmpfs devtmpfs /dev
for module in /modules/*; do insmod "$module"; done
mkdir /disk
mount -t ext4 /dev/vda /disk
cp -r /lab /disk/lab
cp /bin/busybox /disk/lab/busybox
mount --move /dev /disk/dev
exec switch_root /disk /lab/start
