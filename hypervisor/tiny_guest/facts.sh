# What the tiny guest's screen and its web app both show. Their scripts include this file.

read -r options </proc/cmdline
encoded_title=${options##*bookables.title=}
encoded_title=${encoded_title%% *}

describe() {
    case $1 in
        1234:1111:*) name="Console display" ;;
        1af4:1050:*) name="GPU (simulated seat)" gpu=yes ;;
        1b36:000f:*) name="GPU (mdpy mediated device)" gpu=yes ;;
        1af4:1044:*) name="Random number generator" ;;
        10de:*:03*) name="GPU (NVIDIA)" gpu=yes ;;
        *:03??) name="GPU" gpu=yes ;;
        *:01??) name="Storage controller" ;;
        *:02??) name="Network adapter" ;;
        *:0c03) name="USB controller" ;;
        *:0c05) name="SMBus controller" ;;
        *) name="Other device" ;;
    esac
}

# for_each_device COMMAND runs the command for each PCI device, with $slot, $id, $name and $gpu set.
for_each_device() {
    for device in /sys/bus/pci/devices/*; do
        read -r vendor <"$device/vendor"
        read -r product <"$device/device"
        read -r class <"$device/class"
        slot=${device##*/0000:} id=${vendor#0x}:${product#0x} class=${class#0x} gpu=
        case $class in 06*) continue ;; esac # Bridges would only crowd the list.
        describe "$id:${class%??}"
        "$1"
    done
}
