# Mounts a Linux system on $disk, and removes its accounts and its identity. clean.sh includes this.

# resolve PATH sets $resolved to where a path of the disk's system is here. The kernel would follow
# an absolute link out of the disk, and what the link points to would then be missed.
resolve() {
    local rest="$1/" links=0 name target
    resolved=
    while [ -n "$rest" ]; do
        name=${rest%%/*} rest=${rest#*/}
        if [ "$name" = .. ]; then
            resolved=${resolved%/*}
        elif [ -L "$disk$resolved/$name" ]; then
            [ $((links += 1)) -le 40 ] || refuse "$1 is a loop of symbolic links."
            target=$(readlink "$disk$resolved/$name")
            case $target in /*) resolved= ;; esac
            rest=$target/$rest
        elif [ -n "$name" ] && [ "$name" != . ]; then
            resolved=$resolved/$name
        fi
    done
    resolved=$disk$resolved
}

is_file() {
    resolve "$1"
    [ -f "$resolved" ]
}

# remove FOLDER PATTERN... removes the folder's entries that match.
remove() {
    resolve "$1"
    shift
    [ -d "$resolved" ] || return 0
    (cd "$resolved" && IFS= && for pattern; do rm -rf -- $pattern; done)
}

empty_folders() {
    for each; do remove "$each" '*' '.[!.]*' '..?*'; done
}

# edit FILE COMMAND... filters a file, if it exists. It keeps its owner, mode and SELinux label.
edit() {
    is_file "$1" || return 0
    shift
    "$@" <"$resolved" >/tmp/edited
    cmp -s /tmp/edited "$resolved" || cat /tmp/edited >"$resolved"
}

# Runs an awk program in which `users` and `groups` are the sets of names that are being removed.
with_names() {
    awk -F "$1" -v OFS="$1" 'BEGIN {
        while ((getline line <"/tmp/accounts") > 0) { split(line, field, ":"); users[field[1]] }
        while ((getline line <"/tmp/groups") > 0) groups[line]
    }'"$2"
}

mount_root() {
    root=
    for device in $file_systems; do
        mount_disk "$device" $disk
        if is_file /etc/passwd && is_file /etc/fstab; then
            [ -z "$root" ] || refuse "The disk holds more than one Linux system."
            root=$device
        fi
        umount $disk
    done
    [ -n "$root" ] || refuse "No Linux system was found on the disk."
    mount_disk "$root" $disk
}

# Prints the partition that the first field of an fstab line names, if it is on this disk.
partition_of() {
    case $1 in
        /dev/disk/by-uuid/* | /dev/disk/by-label/* | /dev/disk/by-part*/*)
            kind=${1#/dev/disk/by-}
            partition_of "$(echo "${kind%%/*}" | tr a-z A-Z)=${kind#*/}"
            ;;
        *=*) blkid -c /dev/null -l -o device -t "$1" || true ;;
        /dev/[hsv]da* | /dev/xvda*) echo "/dev/vda${1#*da}" ;;
    esac
}

mount_the_rest() {
    mounted=$root
    resolve /etc/fstab
    awk '$1 !~ /^#/ && NF > 2' "$resolved" | sort -k 2,2 >/tmp/fstab
    while read -r source folder _; do
        device=$(partition_of "$(printf %b "$source")")
        case "$file_systems " in *" $device "*) ;; *) continue ;; esac
        [ -n "$device" ] && [ "$device" != "$root" ] || continue
        resolve "$(printf %b "$folder")"
        mkdir -p "$resolved"
        mount_disk "$device" "$resolved"
        mounted="$mounted $device"
    done </tmp/fstab
    for device in $file_systems; do
        case " $mounted " in
            *" $device "*) ;;
            *) refuse "$(describe "$device") is not in /etc/fstab, so what it holds is unknown." ;;
        esac
    done
    while read -r source folder type options _; do
        resolve "$(printf %b "$source")"
        source=$resolved
        resolve "$(printf %b "$folder")"
        case $type,$options, in
            swap,*) [ ! -f "$source" ] || stat -c '%d %i' "$source" >>/tmp/swap-files ;;
            *,bind,* | *,rbind,*)
                [ ! -d "$source" ] || [ ! -d "$resolved" ] || mount -o bind "$source" "$resolved"
                ;;
        esac
    done </tmp/fstab
}

remove_keys_and_history() {
    remove "$1" .ssh .gnupg .netrc .git-credentials .aws .kube .Xauthority \
        '.*_history' .lesshst .viminfo .wget-hsts
    remove "$1/.docker" config.json
}

# remove_home FOLDER UID. A folder outside /home that the account does not own, such as /opt or /,
# belongs to the system.
remove_home() {
    resolve "$1"
    local home="$resolved"
    [ -d "$home" ] || return 0
    case $1:$(stat -c %u "$home") in
        /home/?*:* | /?*:"$2")
            [ "$home" != $disk ] || refuse "The home folder $1 is the root folder."
            empty_folders "$1"
            # A home that is a file system of its own cannot be removed, and is empty by now.
            rmdir "$home" 2>/dev/null || [ -z "$(ls -A "$home")" ]
            # The home may have been a link to that folder.
            resolve "${1%/*}"
            [ ! -L "$resolved/${1##*/}" ] || rm "$resolved/${1##*/}"
            ;;
        *) remove_keys_and_history "$1" ;;
    esac
}

remove_accounts() {
    # An account that cannot log in belongs to a program, such as a licence server.
    resolve /etc/passwd
    awk -F: '$3 >= 1000 && $3 < 60000 && $7 !~ /\/(nologin|false)$/' "$resolved" >/tmp/accounts
    : >/tmp/groups
    for file in passwd shadow subuid subgid; do
        edit /etc/$file with_names : '!($1 in users)'
    done
    # An account's own group has its name. It stays if it is the main group of an account that does.
    resolve /etc/passwd
    used=$(cut -d: -f4 "$resolved" | tr '\n' ' ')
    if is_file /etc/group; then
        used=" $used" with_names : '
            $1 in users && $3 >= 1000 && !index(ENVIRON["used"], " " $3 " ") { print $1 }
        ' <"$resolved" >/tmp/own-groups
        mv /tmp/own-groups /tmp/groups
    fi
    for file in group gshadow; do
        edit /etc/$file with_names : '!($1 in groups) {
            for (i = 3; i <= NF; i++) {
                count = split($i, members, ",")
                kept = ""
                for (j = 1; j <= count; j++)
                    if (!(members[j] in users)) kept = kept (kept == "" ? "" : ",") members[j]
                $i = kept
            }
            print
        }'
    done
    remove /etc passwd- shadow- group- gshadow- subuid- subgid-
    remove /var/backups 'passwd.*' 'shadow.*' 'group.*' 'gshadow.*'
    edit /etc/security/opasswd true

    remove /etc/sudoers.d 90-cloud-init-users
    resolve /etc/sudoers.d
    for file in $disk/etc/sudoers "$resolved"/*; do
        # A rule goes on in the next line if its line ends with a backslash.
        edit "${file#"$disk"}" with_names ' ' '
            !continued {
                name = $1
                sub(/^Defaults:/, "", name)
                gone = (name in users) || (name ~ /^%/ && (substr(name, 2) in groups))
            }
            { continued = /\\$/ }
            !gone'
    done
    for file in gdm/custom.conf gdm3/custom.conf gdm3/daemon.conf lightdm/lightdm.conf; do
        edit /etc/$file with_names ' *= *' '
            !($1 ~ /^(AutomaticLogin|autologin-user)$/ && $2 in users)'
    done

    while IFS=: read -r name _ uid _ _ home _; do
        case $name in "" | . | .. | */* | *[*?[]*) refuse "An account is named \"$name\"." ;; esac
        remove_home "${home%/}" "$uid"
        for folder in /etc/sudoers.d /var/mail /var/spool/mail /var/spool/cron \
            /var/spool/cron/crontabs /var/lib/systemd/linger /var/lib/lightdm/data \
            /var/lib/lightdm-data /var/lib/AccountsService/users /var/lib/AccountsService/icons; do
            remove $folder "$name"
        done
    done </tmp/accounts

    # Every clone would otherwise have a root password that the builder knows.
    edit /etc/shadow awk -F: -v OFS=: '$1 == "root" && length($2) > 2 { $2 = "*" } { print }'
    remove_keys_and_history /root
    remove /var/mail root
}

remove_identity() {
    remove /etc/ssh 'ssh_host_*'
    remove /etc/dropbear 'dropbear_*_host_key*'
    # systemd makes a new id at the next boot if the file is there, and empty.
    edit /etc/machine-id true
    resolve /var/lib/dbus
    [ -L "$resolved/machine-id" ] || remove /var/lib/dbus machine-id
    remove /var/lib/systemd random-seed credential.secret
    remove /var/lib/urandom random-seed
    # DKMS signs modules with this key, and makes another when it needs one.
    remove /var/lib/dkms 'mok.*'
    remove /var/lib/dhcp '*.lease*'
    remove /var/lib/dhclient '*.lease*'
    remove /var/lib/dhcpcd '*.lease*' duid secret
    remove /var/lib/NetworkManager '*.lease' secret_key seen-bssids timestamps

    host_name=localhost
    if is_file /etc/hostname; then host_name=$(head -n 1 "$resolved" | cut -c 1-253); fi
    edit /etc/hosts awk -v name="$host_name" '
        $1 != "127.0.1.1" && !($1 == "127.0.0.1" && $NF == name && !/localhost/)'
    edit /etc/hostname echo localhost
}

reset_cloud_init() {
    # Only the scripts folder is put there on purpose, for the clones to run.
    resolve /var/lib/cloud
    if [ -d "$resolved" ]; then
        find "$resolved" -mindepth 1 -maxdepth 1 ! -name scripts -exec rm -rf {} +
    fi
    edit /etc/fstab sed /comment=cloudconfig/d
    # Ubuntu's installer leaves the first account's password here, and then turns cloud-init off.
    remove /etc/cloud cloud-init.disabled
    remove /etc/cloud/cloud.cfg.d 99-installer.cfg
    # These files name the builder's MAC address. They stay if cloud-init would not rewrite them.
    resolve /etc/cloud
    if ! grep -qsE '^[^#]*config: *disabled' "$resolved"/*.cfg "$resolved"/cloud.cfg.d/*.cfg; then
        remove /etc/netplan 50-cloud-init.yaml
        remove /etc/network/interfaces.d '50-cloud-init*'
        remove /etc/systemd/network '10-cloud-init-*'
        remove /etc/NetworkManager/system-connections 'cloud-init-*'
        remove /etc/udev/rules.d 70-persistent-net.rules
    fi
}

remove_logs_and_temporary_files() {
    empty_folders /var/log/journal /var/crash /var/lib/systemd/coredump /var/lib/sudo/lectured \
        /var/db/sudo/lectured /var/lib/faillock /tmp /var/tmp /lost+found
    # The folders stay, because few programs make their own.
    resolve /var/log
    [ ! -d "$resolved" ] || find "$resolved" -type f -exec rm -f {} +
}

clean_linux() {
    mount_root
    mount_the_rest
    is_file /usr/bin/cloud-init || is_file /usr/local/bin/cloud-init ||
        refuse "The system has no cloud-init, so a clone would have no account to log in to."
    remove_accounts
    remove_identity
    reset_cloud_init
    remove_logs_and_temporary_files
}
