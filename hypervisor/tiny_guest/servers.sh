#!/bin/sh
# Starts the tiny guest's SSH server and web app. The argument is the seed disk.
tar -xf "$1" -C /etc || exit
hostname -F /etc/hostname
[ ! -e /etc/httpd.conf ] || httpd -h /www -c /etc/httpd.conf -r Desktop

[ -x /bin/dropbear ] || exit
mkdir -p /dev/pts /home/.ssh
mount -t devpts devpts /dev/pts
# The keys stay off the disk, so that a template saved from this desktop lets nobody in.
[ -L /home/.ssh/authorized_keys ] || ln -sf /etc/authorized_keys /home/.ssh/authorized_keys

# The host key is named after the desktop, so that a copy of this disk gets a key of its own.
read -r id </etc/desktop-id
key=/home/.ssh/host-key-$id
if [ ! -s "$key" ]; then
    rm -f /home/.ssh/host-key-*
    dropbearkey -t ed25519 -f /tmp/host-key >/dev/null && mv /tmp/host-key "$key"
fi
cat >/etc/profile <<'END'
alias poweroff='poweroff -f'
PS1='\[\e[1;32m\]\u@\h\[\e[0m\]:\[\e[1;34m\]\w\[\e[0m\]$ '
END
exec dropbear -s -r "$key"
