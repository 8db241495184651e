#!/bin/sh
# The lab's first process. It starts only what libvirt needs: systemd is slow under emulation.
set -e
export PATH=/usr/sbin:/usr/bin:/sbin:/bin
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t tmpfs -o mode=755 tmpfs /run
mkdir -p /dev/pts /dev/shm /run/lock
mount -t devpts -o gid=5,mode=620,ptmxmode=666 devpts /dev/pts
# libvirt hands mdevctl its input as /dev/stdin.
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr

hostname lab
echo '127.0.0.1 localhost lab' >/etc/hosts
: >/etc/resolv.conf
/lab/busybox ip link set lo up
/lab/busybox ip link set eth0 up
/lab/busybox ip address add 10.0.2.15/24 dev eth0
/lab/busybox ip route add default via 10.0.2.2

printf '%s\n' 'listen_tls = 0' 'listen_tcp = 1' 'auth_tcp = "none"' 'auth_unix_rw = "none"' \
    'unix_sock_group = "libvirt"' 'unix_sock_rw_perms = "0770"' >/etc/libvirt/libvirtd.conf
printf '%s\n' 'security_driver = "none"' 'cgroup_controllers = []' 'namespaces = []' \
    >/etc/libvirt/qemu.conf

/lib/systemd/systemd-udevd --daemon
udevadm trigger --action=add --subsystem-match=pci --subsystem-match=misc
udevadm settle
virtlogd --daemon
libvirtd --daemon --listen
/lab/busybox nc -ll -p 7000 -e /lab/serve &

# The first question makes libvirt probe QEMU, which takes longer than a client would wait.
virsh --connect qemu:///system capabilities >/dev/null
virsh --connect qemu:///system nodedev-list --cap mdev_types
echo 'The lab is ready.'
# Waiting also reaps the processes that daemons leave behind.
wait
