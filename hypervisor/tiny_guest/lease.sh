#!/bin/sh
# udhcpc runs this script to apply the address, route and name servers from a DHCP lease.
case $1 in
    bound | renew)
        ifconfig "$interface" "$ip" netmask "$subnet"
        [ -z "$router" ] || ip route replace default via "${router%% *}"
        for server in $dns; do echo "nameserver $server"; done >/etc/resolv.conf
        ;;
esac
