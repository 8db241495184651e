#!/bin/sh
# customize.sh ROOT FILES: makes all the changes by which the disk differs from a stock Debian.
set -e
cd "$1"
files=$2
release=$(ls lib/modules)

# mdpy stands in for a vendor's driver, and is loaded at boot as that would be.
install -D -m 644 "$files/mdpy.ko" "lib/modules/$release/extra/mdpy.ko"
chroot . depmod "$release"
echo mdpy >etc/modules-load.d/mdpy.conf

# The second disk takes the place of Debian's mirror and of the Python package index.
mkdir srv/packages
echo '/dev/vdb /srv/packages ext4 ro' >etc/fstab
rm -f etc/apt/sources.list.d/* etc/apt/apt.conf.d/99mmdebstrap
echo 'deb [trusted=yes] file:/srv/packages/debs ./' >etc/apt/sources.list
printf '%s\n' '[global]' 'no-index = true' 'find-links = /srv/packages/wheels' >etc/pip.conf
: >etc/resolv.conf
for timer in apt-daily apt-daily-upgrade; do ln -s /dev/null "etc/systemd/system/$timer.timer"; done

# Nobody is there to answer questions.
echo 'APT::Get::Assume-Yes "true";' >etc/apt/apt.conf.d/90yes
echo 'debconf debconf/frontend select Noninteractive' | chroot . debconf-set-selections

printf '%s\n' 'auto eth0' 'iface eth0 inet static' 'address 10.0.2.15/24' \
    >etc/network/interfaces.d/eth0
install -m 755 "$files/serve.sh" usr/local/sbin/lab-serve
cat >etc/systemd/system/lab.socket <<END
[Socket]
ListenStream=10.0.2.15:7000
FreeBind=yes
Accept=yes
[Install]
WantedBy=sockets.target
END
cat >etc/systemd/system/lab@.service <<END
[Service]
User=root
WorkingDirectory=~
StandardInput=socket
ExecStart=-/usr/local/sbin/lab-serve
END
cat >etc/systemd/system/lab-ready.service <<END
[Unit]
After=multi-user.target
[Service]
Type=oneshot
ExecStart=echo The lab is ready.
StandardOutput=file:/dev/ttyS0
[Install]
WantedBy=multi-user.target
END
chroot . systemctl enable lab.socket lab-ready.service
# A login prompt would take the serial port away from the line above.
chroot . systemctl mask serial-getty@ttyS0.service
