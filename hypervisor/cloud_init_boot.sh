#!/bin/sh
# boot.sh UUID ACCOUNT: cloud-init runs this from the seed disk at every boot, before its own
# modules for users and SSH. It goes on after an error, so that a full disk locks nobody out.
uuid=$1 account=$2 seed=$(dirname "$0")
instances=/var/lib/cloud/instances
mark=bookables-site-access

# The instance id begins with the desktop's UUID, and the rest of it changes with the owner's keys.
is_first_boot() { ! ls "$instances/$uuid"-*/sem/config_ssh >/dev/null 2>&1; }

if is_first_boot; then rm -f /etc/ssh/ssh_host_*key /etc/ssh/ssh_host_*key.pub; fi

if is_first_boot || ! id "$account" >/dev/null 2>&1; then
    id "$account" >/dev/null 2>&1 || useradd --create-home --shell /bin/bash "$account"
    echo "$account:$(cat "$seed/password")" | chpasswd
fi

# /run is in memory, so the tokens are in no template that is saved from this desktop.
if [ -f "$seed/tokens" ]; then
    install -D -m 400 -o "$account" "$seed/tokens" /run/bookables/tokens
fi

# The first release had the first password in the text that cloud-init keeps.
grep -rl plain_text_passwd "$instances" | xargs -r rm -f

# A disk that was saved from another desktop has the site's key for that one.
keys=$(getent passwd "$account" | cut -d: -f6)/.ssh/authorized_keys
line=
if [ -f "$seed/site-key" ]; then line="$(cut -d' ' -f1,2 "$seed/site-key") $mark"; fi
for file in $(getent passwd | cut -d: -f6 | sort -u | sed 's|$|/.ssh/authorized_keys|'); do
    if [ "$file" = "$keys" ] && grep -qsxF "$line" "$file" && [ -n "$line" ]; then continue; fi
    if grep -qs " $mark\$" "$file"; then sed -i --follow-symlinks "/ $mark\$/d" "$file"; fi
done
if [ -n "$line" ] && ! grep -qsxF "$line" "$keys"; then
    # The first line break is for a file whose last line has none.
    printf '\n%s\n' "$line" |
        runuser -u "$account" -- sh -c 'umask 77; mkdir -p "${1%/*}" && cat >>"$1"' sh "$keys"
    if command -v restorecon >/dev/null; then restorecon -R "${keys%/*}"; fi
fi
