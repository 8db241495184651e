#!/bin/sh
# mmdebstrap runs this on the empty image in $1.
set -eu
mkdir -p "$1/etc/initramfs-tools/conf.d"
# A small initramfs is quicker to build and to boot, and every desktop has a virtio disk.
echo MODULES=list >"$1/etc/initramfs-tools/conf.d/bookables"
printf '%s\n' virtio_pci virtio_blk crc32c_generic ext4 >"$1/etc/initramfs-tools/modules"
echo localhost >"$1/etc/hostname"
printf '127.0.0.1 localhost\n::1 localhost\n' >"$1/etc/hosts"
