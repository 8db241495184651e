#!/bin/sh
# Called by udhcpc with what the network's DHCP server said.
case $1 in
    bound | renew)
        ifconfig "$interface" "$ip" netmask "$subnet"
        [ -z "$router" ] || ip route replace default via "${router%% *}"
        for server in $dns; do echo "nameserver $server"; done >/etc/resolv.conf
        ;;
esac
