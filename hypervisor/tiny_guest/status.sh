#!/bin/sh
# Answers the web app's request for the desktop's present state, in JSON.
. /lib/facts.sh

print_device() {
    printf '%s{"slot":"%s","id":"%s","name":"%s","gpu":"%s"}' "$comma" "$slot" "$id" "$name" "$gpu"
    comma=,
}

read -r uptime idle </proc/uptime
read -r kernel </proc/sys/kernel/osrelease
while read -r field kib _; do
    case $field in
        MemTotal:) memory=$kib ;;
        MemAvailable:) available=$kib && break ;;
    esac
done </proc/meminfo
set -- /sys/devices/system/cpu/cpu[0-9]*

printf 'Content-Type: application/json\r\nCache-Control: no-store\r\n\r\n'
printf '{"title":"%s","kernel":"%s","processors":%s,' "$encoded_title" "$kernel" $#
printf '"uptime":%s,"idle":%s,' "$uptime" "$idle"
printf '"memory":{"total":%s,"free":%s},' $((memory * 1024)) $((available * 1024))
set -- $(stat -f -c '%S %b %f' /home)
printf '"disk":{"total":%s,"free":%s},"devices":[' $(($1 * $2)) $(($1 * $3))
for_each_device print_device
printf ']}\n'
