# The site sends this to a guest's shell over SSH. It starts a booking's command if that is still to
# be done, and reports on it. It must also work with BusyBox. The site puts these in front of it:
#   folder   where the run's files are, under the home folder. Empty asks only for the boot's id.
#   boot     the id of the only boot in which the command may start
#   command  the command, which is empty once the site knows that it has started
#   bytes    how much of the end of the output to send
read -r this_boot </proc/sys/kernel/random/boot_id
answer() { printf '\nbookables-run %s %s\n' "$this_boot" "$1"; }
[ -n "$folder" ] || { answer new; exit; }
folder=$HOME/$folder

# This outlives the SSH session. The command gets a process group of its own, so that `kill 0` in it
# spares this. The status is written over blanks, which needs no room on a disk that has filled up.
supervisor='
[ ! -d /run/systemd/system ] || timeout 120 systemctl is-system-running --wait
export LANG="${LANG:-C.UTF-8}" PYTHONUNBUFFERED=1
setsid "${SHELL:-sh}" -l "$1/command" >>"$1/output" 2>&1
echo $? 1<>"$1/status"
sync "$1/status" "$1/output"'

start() {
    command -v setsid >/dev/null && printf '%s\n' "$command" >"$folder/command" &&
        echo '   ' >"$folder/status" && echo $$ >"$folder/pid" || return
    setsid sh -c "$supervisor" sh "$folder" </dev/null >/dev/null 2>&1 &
    echo $! >"$folder/pid"
}

if [ -n "$command" ] && [ "$this_boot" = "$boot" ] && [ ! -d "$folder" ]; then
    # Only one mkdir can succeed, so two requests cannot both start the command.
    if mkdir -p "${folder%/*}" && mkdir -m 700 "$folder"; then start || rm -rf "$folder"; fi
    [ -d "$folder" ] || { answer unwritable; exit; }
fi

# The process is looked for before the status is read, or it could end unnoticed in between.
state=gone status=
if [ "$this_boot" != "$boot" ]; then
    :
elif read -r pid <"$folder/pid"; then
    grep -qs '^State:[^Z]*$' "/proc/$pid/status" && state=running
else
    # Someone who tidies away the folder does not mean to end the booking.
    grep -qsF "$folder" /proc/[0-9]*/cmdline && state=running
fi
read -r status <"$folder/status"
answer "${status:-$state}"
tail -c "$bytes" "$folder/output"
