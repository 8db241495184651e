#!/bin/sh
# clean.sh linux|tiny: cleans /dev/vda, which is a copy of a desktop's disk. It stops at the first
# error. Its last line of output is then the cause, which is shown to the person who saves the disk.
#
# The disk is not trusted, so no program on it is run.
set -euo pipefail
. /lib/clean_linux.sh
disk=/disk
# The devices that hold a file system.
file_systems=
# This file gets a line for each swap file, with its device's number and its inode.
: >/tmp/swap-files

refuse() {
    echo "$*" >&2
    exit 1
}

describe() {
    if [ "$1" = /dev/vda ]; then echo "The disk"; else echo "Partition ${1#/dev/vda}"; fi
}

# probe DEVICE TAG prints one fact about a device. blkid ends with 2 if it finds nothing.
probe() {
    blkid -p -o value -s "$2" "$1" || [ $? = 2 ] ||
        refuse "$(describe "$1") seems to hold more than one file system."
}

mount_disk() {
    mount -t ext4 -o noatime,nodev,noexec,nosuid "$1" "$2" ||
        refuse "$(describe "${3:-$1}") has a file system that cannot be mounted."
}

unmount_all() {
    awk -v disk="$disk" 'index($2, disk) == 1 { print $2 }' /proc/mounts | tac |
        while read -r folder; do umount "$(printf %b "$folder")"; done
}

# A discard is only a hint, and QEMU ignores any part of one that does not cover a whole cluster.
# A loop device turns each discard into a write of zeros, which is exact and as quick.
attach_loop() {
    loop=$(losetup -f)
    losetup "$loop" "$1"
}

detach_loop() {
    dd if=/dev/null of="$loop" conv=notrunc,fsync 2>/dev/null
    losetup -d "$loop"
}

# wipe_file INODE BLOCK-SIZE KEPT-BYTES zeroes a file on the loop device, apart from its header.
wipe_file() {
    # debugfs lists each run of blocks as "(FIRST-LAST):START-END", with "[u]" if it is unwritten.
    debugfs -R "stat <$1>" "$loop" 2>/dev/null | awk -v size="$2" -v kept="$3" '
        /^(EXTENTS|BLOCKS):/ { listed = 1 }
        listed {
            for (i = 1; i <= NF; i++) {
                if ($i !~ /^\([0-9]/) continue
                split(substr($i, 2), halves, ":")
                count = split(halves[2], run, "-")
                skipped = kept / size - halves[1]
                start = run[1] + (skipped > 0 ? skipped : 0)
                blocks = run[count] + 1 - start
                if (blocks > 0) printf "%.0f %.0f\n", start * size, blocks * size
            }
        }' | while read -r offset length; do blkdiscard -o "$offset" -l "$length" "$loop"; done
}

# Zeroes a file system's free blocks, swap files and journal, all of which hold deleted data.
wipe_deleted_data() {
    attach_loop "$1"
    mount_disk "$loop" $disk "$1"
    block_size=$(stat -f -c %S $disk)
    fstrim $disk
    umount $disk
    number=$(($(stat -c '0x%t * 256 + 0x%T' "$1")))
    for inode in $(awk -v number=$number '$1 == number { print $2 }' /tmp/swap-files); do
        wipe_file "$inode" "$block_size" 4096
    done
    # The journal is always inode 8. After an unmount, only its first block is needed.
    wipe_file 8 "$block_size" "$block_size"
    detach_loop
}

wipe_swap_partition() {
    attach_loop "$1"
    blkdiscard -o 4096 "$loop"
    detach_loop
}

# Fills $file_systems, wipes the swap partitions, and refuses whatever cannot be cleaned.
survey() {
    set -- /dev/vda?*
    [ -b "$1" ] || set -- /dev/vda
    for device; do
        type=$(probe "$device" TYPE)
        case $type in
            # A boot loader's partition has no file system, and neither has an unused disk.
            "") ;;
            ext2 | ext3 | ext4) file_systems="$file_systems $device" ;;
            swap) wipe_swap_partition "$device" ;;
            LVM2_member) refuse "$(describe "$device") uses LVM, which cannot be cleaned." ;;
            crypto_LUKS) refuse "$(describe "$device") is encrypted with LUKS." ;;
            *)
                case $type:$(probe "$device" PART_ENTRY_TYPE) in
                    # The EFI system partition holds only boot loaders.
                    vfat:0xef | vfat:c12a7328-f81f-11d2-ba4b-00a0c93ec93b) ;;
                    *) refuse "$(describe "$device") holds $type." \
                        "Only ext2, ext3 and ext4 can be cleaned." ;;
                esac
                ;;
        esac
    done
    # After a forced stop, blocks that are in use can be marked as free, and would be wiped.
    for device in $file_systems; do
        e2fsck -p "$device" || [ $? -lt 4 ] || refuse "$(describe "$device") has a file system" \
            "that is damaged, or too new to be checked. Run fsck on it in the desktop."
    done
}

clean_tiny_home() {
    for device in $file_systems; do
        mount_disk "$device" $disk
        rm -rf $disk/.ssh $disk/.*_history
        umount $disk
    done
}

[ -x /bin/debugfs ] ||
    refuse "The site's computer had no e2fsprogs when it built the tiny guest, which cleans disks."
for module in /modules/*; do [ ! -e "$module" ] || insmod "$module"; done
mkdir $disk
survey
if [ "$1" = tiny ]; then clean_tiny_home; else clean_linux; fi
unmount_all
for device in $file_systems; do wipe_deleted_data "$device"; done
