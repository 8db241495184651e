#!/bin/sh
# Draws the tiny guest's screen: the desktop's title and its PCI devices.

. /lib/facts.sh
title=$(echo "$encoded_title" | base64 -d)

# This sets the palette's background, green, yellow, blue, cyan, text, dim text, bright green,
# bright cyan and white, in that order.
printf '\033]P%s' 00f172a 24ade80 3fbbf24 41d4ed8 667e8f9 7cbd5e1 87c8aa0 a4ade80 e67e8f9 fffffff
printf '\033[0m\033[r\033[H\033[2J'
printf '\033[44m\033[K\n\033[1;37m  %s\033[K\n\033[K\033[0m\n\n' "$title"
printf '  \033[1;37mPCI devices\033[0m\n'

print_device() {
    rows=$((rows + 1))
    if [ "$gpu" ]; then
        gpus=$((gpus + 1))
        printf '  \033[1;32m► %s  %s  %s\033[0m\n' "$slot" "$id" "$name"
    else
        printf '    \033[90m%s  %s\033[0m  %s\n' "$slot" "$id" "$name"
    fi
}
gpus=0 rows=0
for_each_device print_device

case $gpus in
    0) printf '\n  \033[33mNo GPU is attached.' ;;
    1) printf '\n  \033[1;32m1 GPU is attached.' ;;
    *) printf '\n  \033[1;32m%s GPUs are attached.' "$gpus" ;;
esac
printf '\033[0m\n  This is a live shell. Files in /home are kept. Try uptime or poweroff.\n'

# Scrolling is limited to the rows below the device list, so that the list stays in view.
top=$((rows < 12 ? rows + 10 : 22))
printf '\033[%sr\033[%sH\033[J' "$top" "$top"
