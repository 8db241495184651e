#!/bin/sh
# container.sh SCRATCH PACKAGES: runs SCRATCH/disk as a container until SIGTERM, through reboots.
# It must be started in network and mount namespaces of its own.
set -e
root=$1/root
mkdir "$root" "$1/cgroups"
mount -o loop "$1/disk" "$root"
ip link set lo up
# The container has no eth0, so its commands arrive at this address on loopback.
ip address add 10.0.2.15 dev lo
rm "$root/etc/network/interfaces.d/eth0"
mkdir "$root/etc/systemd/system/lab-ready.service.d"
printf '%s\n' '[Service]' 'StandardOutput=append:/var/log/lab-console' \
    >"$root/etc/systemd/system/lab-ready.service.d/console.conf"

# Its systemd gets a new control group, and sees no other.
mount -t cgroup2 cgroup2 "$1/cgroups"
group=$1/cgroups$(sed -n 's/^0:://p' /proc/self/cgroup)/bookables-lab-$$
mkdir "$group"
trap 'echo 1 >"$group/cgroup.kill"; until find "$group" -depth -type d -delete; do sleep 0.2; done' EXIT
trap exit TERM INT

enter='echo 0 >"$0/cgroup.procs" && exec unshare --cgroup --pid --fork --mount-proc "$@"'
# systemd-nspawn keeps files under /run, and this computer's own should not change.
inside='mount -t tmpfs tmpfs /run && mount -t tmpfs tmpfs /sys/fs/cgroup &&
    mount -t cgroup2 cgroup2 /sys/fs/cgroup && exec "$@"'
# systemd-nspawn ends with status 133 when the container asks for a reboot.
status=133
while [ $status = 133 ]; do
    status=0
    sh -c "$enter" "$group" sh -c "$inside" sh systemd-nspawn --quiet --boot --directory "$root" \
        --register=no --keep-unit --console=passive --resolv-conf=off --timezone=off \
        --link-journal=no --capability=CAP_NET_ADMIN \
        --bind-ro "$2:/srv/packages" --bind "$1/console:/var/log/lab-console" &
    wait $! || status=$?
done
