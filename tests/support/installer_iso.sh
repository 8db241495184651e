#!/bin/busybox sh
# This is the first process of the tests' installer, and of the system that it installs. The kernel's
# command line sets $role to one of them. installer_iso.py says what each does.
/bin/busybox --install -s /bin
export PATH=/bin HOME=/home
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mkdir -p /etc /home /mnt /var/run
echo "$role" >/etc/role

say() { echo "$1" | tee /dev/tty0; }

# SATA disks are named in the order in which they answer, so they are sorted by their ports.
first_disk() {
    for disk in $(realpath /sys/block/sd? 2>/dev/null | sort) /sys/block/vd?; do
        if grep -qsx 0 "$disk/ro"; then echo "/dev/${disk##*/}" && return; fi
    done
    return 1
}

install_to() {
    cmp -s -n 512 "$1" /dev/zero || return
    for drive in /dev/sr?; do
        mkdir "/mnt/${drive##*/}" && mount -t iso9660 -o ro "$drive" "/mnt/${drive##*/}"
    done
    dd if="$(echo /mnt/*/installer/disk.img)" of="$1" bs=1M conv=fsync &&
        blockdev --rereadpt "$1" &&
        mke2fs -L installed-home "${1}2" >/dev/null &&
        mount -t ext4 "${1}2" /home &&
        mkdir /home/drivers || return
    for disc in /mnt/*; do
        [ -d "$disc/installer" ] || find "$disc" -maxdepth 1 -type f -exec cp {} /home/drivers \;
    done
    umount /home
}

power_off_when_pressed() {
    dd if="$1" of=/dev/null bs=24 count=1 2>/dev/null && poweroff -f
}

for module in /modules/*; do insmod "$module"; done
rm -r /modules

for event in /sys/class/input/event*; do
    read -r name <"$event/device/name"
    if [ "$name" = "Power Button" ]; then power_off_when_pressed "/dev/input/${event##*/}" & fi
done

if [ "$role" = installed ]; then
    # Writes are synchronous, so that powering off loses nothing.
    mount -t ext4 -o sync "$(findfs LABEL=installed-home)" /home
    say "The installed system is running."
elif say "Installing..." && disk=$(first_disk) && install_to "$disk"; then
    say "Installed to $disk."
    poweroff -f
else
    say "Nothing was installed. The first disk must be blank, and large enough."
fi

for port in /dev/vport*; do
    if [ -c "$port" ]; then qemu-ga -p "$port" -t /tmp 2>/dev/null & fi
done
if [ -e /sys/class/net/eth0 ]; then
    { ip link set eth0 up && udhcpc -b -s /bin/lease; } >/dev/null 2>&1 &
fi

while true; do
    setsid sh -c 'exec sh <>/dev/tty1 >&0 2>&0'
done
