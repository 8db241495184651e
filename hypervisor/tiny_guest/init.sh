#!/bin/busybox sh
# The tiny guest's first process.
/bin/busybox --install -s /bin
export PATH=/bin HOME=/tmp TERM=linux
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev

power_off_when_pressed() {
    dd if="$1" of=/dev/null bs=24 count=1 2>/dev/null && poweroff -f
}

for module in /modules/*; do insmod "$module"; done
rm -r /modules

for event in /sys/class/input/event*; do
    read -r name <"$event/device/name"
    if [ "$name" = "Power Button" ]; then power_off_when_pressed "/dev/input/${event##*/}" & fi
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
