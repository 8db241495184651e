#!/bin/busybox sh
# The tiny guest's first process.
/bin/busybox --install -s /bin
export PATH=/bin HOME=/home TERM=linux
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev

power_off_when_pressed() {
    dd if="$1" of=/dev/null bs=24 count=1 2>/dev/null && poweroff -f
}

# keep DEVICE FOLDER: mounts a disk, formatting it if it is blank. Writes reach it at once.
keep() {
    [ -b "$1" ] || return
    mkdir -p "$2"
    magic=$(dd if="$1" bs=2 skip=540 count=1 2>/dev/null | xxd -p)
    # Few inodes, and no more than 1 GiB, keep this quick under emulation.
    kib=$(($(blockdev --getsize64 "$1") / 1024))
    [ "$magic" != 0000 ] || mke2fs -b 4096 -i 262144 "$1" $((kib < 1048576 ? kib : 1048576)) >/dev/null
    mount -t ext4 -o sync "$1" "$2"
}

for module in /modules/*; do insmod "$module"; done
rm -r /modules

for event in /sys/class/input/event*; do
    read -r name <"$event/device/name"
    if [ "$name" = "Power Button" ]; then power_off_when_pressed "/dev/input/${event##*/}" & fi
done

mkdir -p /home /etc /var/run
keep /dev/vda /home
keep /dev/vdb /data
# The rest of the system is in memory, so the shutdown hook lives on the disk.
mkdir -p /home/.bookables
ln -s /home/.bookables /etc/bookables

if [ -e /sys/class/net/eth0 ]; then
    ip link set eth0 up
    udhcpc -b -s /bin/lease >/dev/null 2>&1 &
fi
for port in /dev/vport*; do
    if [ -x /bin/qemu-ga ] && [ -c "$port" ]; then qemu-ga -p "$port" -t /tmp 2>/dev/null & fi
done

# A blinking cursor would wake the processor, and every viewer, several times a second.
echo 0 2>/dev/null >/sys/class/graphics/fbcon/cursor_blink

cat >/profile <<'END'
alias poweroff='poweroff -f'
PS1='  \[\e[1;36m\]$\[\e[0m\] '
cd
cat /screen
END

screen >/screen
# The serial port gets a copy, for tests and for anyone with no VNC viewer.
cat /screen
while true; do
    ENV=/profile setsid sh -c 'exec sh <>/dev/tty1 >&0 2>&0'
done
