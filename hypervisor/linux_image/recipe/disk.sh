#!/bin/sh
# Runs in the image, and writes it to a raw disk that boots with a BIOS. It mounts nothing.
set -eu
cd /run/work
# cloud-init grows the file system to the size of the desktop's disk.
mib=$(($(du -sm root | cut -f1) * 5 / 4 + 512))
truncate -s "$((mib + 1))M" disk.raw
echo 'start=1MiB, type=linux, bootable' | sfdisk --quiet --no-tell-kernel --no-reread disk.raw
mke2fs -q -F -t ext4 -L root -d root -E offset=1048576,nodiscard disk.raw "${mib}M"
# GRUB's first part goes before the partition table, and the rest before the partition.
grub-mkimage -O i386-pc -o core.img -p '(hd0,msdos1)/boot/grub' \
    biosdisk part_msdos ext2 normal linux
dd if=/usr/lib/grub/i386-pc/boot.img of=disk.raw bs=440 count=1 conv=notrunc status=none
dd if=core.img of=disk.raw bs=512 seek=1 conv=notrunc status=none
