#!/bin/sh
# Runs in the image, and removes what belongs to the computer that built it, or to a single guest.
set -eu
rm -f /etc/ssh/ssh_host_* /etc/apt/apt.conf.d/99mmdebstrap /etc/dpkg/dpkg.cfg.d/99mmdebstrap
rm -f /var/lib/dbus/machine-id /var/lib/systemd/random-seed /etc/.resolv.conf.systemd-resolved.bak
# DKMS makes this key to sign modules for Secure Boot, and makes another when it needs one.
rm -f /var/lib/dkms/mok.*
: >/etc/machine-id
echo localhost >/etc/hostname
rm -f /etc/apt/sources.list.d/*
cp /usr/share/doc/apt/examples/sources.list /etc/apt/sources.list
find /var/log -type f -delete
# The image's own /run is hidden by a mount, but can be reached by this other path.
find /run/work/root/run /tmp /var/tmp -mindepth 1 -delete
