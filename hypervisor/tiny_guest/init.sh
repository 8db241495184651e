#!/bin/busybox sh
# This is the tiny guest's first process. It loads the drivers, mounts the disks, starts the guest
# agent, the network and its servers, and then runs a shell on the display.
/bin/busybox --install -s /bin
export PATH=/bin HOME=/home TERM=linux
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev

power_off_when_pressed() {
    dd if="$1" of=/dev/null bs=24 count=1 2>/dev/null && poweroff -f
}

# mount_disk DEVICE FOLDER mounts a disk, and formats it first if it is blank. Writes are
# synchronous, so that powering off loses nothing.
mount_disk() {
    [ -b "$1" ] || return
    mkdir -p "$2"
    magic=$(dd if="$1" bs=2 skip=540 count=1 2>/dev/null | xxd -p)
    # The file system has few inodes and at most 1 GiB, so that formatting is quick under emulation.
    kib=$(($(blockdev --getsize64 "$1") / 1024))
    [ "$magic" != 0000 ] || mke2fs -b 4096 -i 262144 "$1" $((kib < 1048576 ? kib : 1048576)) >/dev/null
    mount -t ext4 -o sync "$1" "$2"
}

for module in /modules/*; do insmod "$module"; done
rm -r /modules

# To clean a disk, the guest runs the programs on its second disk, and writes its report over them.
if [ -n "$bookables_clean" ]; then
    { tar -xf /dev/vdb -C / && clean "$bookables_clean"; } >/tmp/output 2>&1
    status=$?
    echo "bookables-report $status $(tail -n 1 /tmp/output)" |
        dd of=/dev/vdb bs=512 count=1 conv=sync,fsync
    poweroff -f
fi

for event in /sys/class/input/event*; do
    read -r name <"$event/device/name"
    if [ "$name" = "Power Button" ]; then power_off_when_pressed "/dev/input/${event##*/}" & fi
done

mkdir -p /home /etc /var/run
mount_disk /dev/vda /home
# The seed and the data disk come in the order in which they were added. The seed is read-only.
for disk in /sys/block/vd[b-z]; do
    [ -e "$disk" ] && read -r read_only <"$disk/ro" || continue
    if [ "$read_only" = 1 ]; then seed=/dev/${disk##*/}; else mount_disk "/dev/${disk##*/}" /data; fi
done
# The shutdown hook's folder is on the disk, because the rest of the system is lost at power-off.
mkdir -p /home/.bookables
ln -s /home/.bookables /etc/bookables

for port in /dev/vport*; do
    if [ -x /bin/qemu-ga ] && [ -c "$port" ]; then qemu-ga -p "$port" -t /tmp 2>/dev/null & fi
done

# A blinking cursor would wake the processor and update every VNC viewer several times a second.
echo 0 2>/dev/null >/sys/class/graphics/fbcon/cursor_blink

cat >/profile <<'END'
alias poweroff='poweroff -f'
PS1='  \[\e[1;36m\]$\[\e[0m\] '
cd
cat /screen
END

screen >/screen
# The screen is also printed to the serial port, for tests and for anyone without a VNC viewer.
cat /screen

# The network comes last, so that it does not delay the screen. The servers listen before the guest
# has an address, so that nobody is refused in between.
start_network() {
    [ -z "$seed" ] || servers "$seed"
    ip link set lo up
    ip link set eth0 up
    udhcpc -b -s /bin/lease
}
if [ -e /sys/class/net/eth0 ]; then start_network >/dev/null 2>&1 & fi

while true; do
    ENV=/profile setsid sh -c 'exec sh <>/dev/tty1 >&0 2>&0'
done
