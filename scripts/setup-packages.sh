# The system packages that scripts/setup needs. Each want_* adds those absent to $missing.

distribution=$(source /etc/os-release 2>/dev/null && echo "$ID" || true)

has() { command -v "$1" >/dev/null; }

# want PACKAGE PROGRAM...: the package is missing unless one of the programs is there.
want() {
    local package=$1 program
    for program in "${@:2}"; do
        if has "$program"; then return; fi
    done
    [[ " ${missing[*]} " == *" $package "* ]] || missing+=("$package")
}

find_python() {
    local name
    for name in python3 python3.{14..11}; do
        if "$name" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$name"
            return
        fi
    done
    return 1
}

want_to_run() {
    want libvirt-daemon-system libvirtd virtqemud
    want qemu-system-x86 qemu-system-x86_64 /usr/libexec/qemu-kvm
    want qemu-utils qemu-img
    want redis-server redis-server valkey-server
    want busybox-static busybox
    # libvirt needs these for its networks and filters, which an ordinary user's cannot have.
    if ((EUID == 0)); then
        want dnsmasq-base dnsmasq
        want iptables iptables
        want iptables ebtables
    fi
    # Ubuntu compresses the kernel modules that the tiny guest loads.
    [[ $distribution != ubuntu ]] || want zstd zstd
}

want_to_build() {
    local python
    want gcc cc
    [[ -e /usr/include/stdio.h ]] || want libc6-dev
    want pkg-config pkg-config
    pkg-config --exists libvirt 2>/dev/null || want libvirt-dev
    want npm npm
    if python=$(find_python); then
        "$python" -c 'import ensurepip' 2>/dev/null || want "$python-venv"
        [[ -e $("$python" -c 'import sysconfig as s; print(s.get_path("include"))')/Python.h ]] ||
            want "$python-dev"
    else
        # If there is a python3, it is too old.
        has python3 && python=python3.11 || python=python3
        missing+=("$python" "$python-venv" "$python-dev")
    fi
}

# want_library PACKAGE FILE: the package is missing unless the shared library is there.
want_library() {
    compgen -G "/usr/lib/*/$2" >/dev/null || want "$1"
}

# These are the servers that the tests' stand-in guests run, and the programs that drive them.
want_for_guests() {
    want iproute2 ip
    want openssh-client ssh
    want openssh-server sshd
    want xvfb Xvfb
    want xdotool xdotool
    want xclip xclip
    want xterm xterm
    want x11-utils xdpyinfo
    want x11-xserver-utils xrandr
    want x11-xkb-utils setxkbmap
    want pulseaudio pulseaudio
    want pulseaudio-utils pactl
    want_library libva-drm2 libva-drm.so.2
    want_library libva-x11-2 libva-x11.so.2
    want freerdp2-shadow-x11 freerdp-shadow-cli
    want freerdp2-x11 xfreerdp
    want winpr-utils winpr-hash
    want xrdp xrdp
    want kbd loadkeys
    [[ -d /usr/share/keymaps/i386 ]] || want console-data
    want tigervnc-standalone-server Xtigervnc
}

want_to_test() {
    local browser=chromium
    [[ $distribution != ubuntu ]] || browser=chromium-browser
    want "$browser" chromium chromium-browser
    want postgresql initdb /usr/lib/postgresql/*/bin/initdb
    want git git
    want libvirt-clients virsh
    want libxml2-utils xmllint
    want swtpm-tools swtpm_setup
    [[ -d /usr/share/OVMF ]] || want ovmf
    want slapd slapd
    want nginx-light nginx
    want openssl openssl
    want xmlsec1 xmlsec1
    # SimpleSAMLphp depends on a web server and on PHP for one. apt would choose Apache for both,
    # unless nginx and php-cgi come before it in the list. The tests use PHP's own server.
    want php-cgi php-cgi
    want php-cli php
    compgen -G "/usr/lib/php/*/dom.so" >/dev/null || want php-xml
    compgen -G "/usr/lib/php/*/mbstring.so" >/dev/null || want php-mbstring
    [[ -d /usr/share/simplesamlphp ]] || want simplesamlphp
    # These build the tests' installer ISO.
    want xorriso xorriso
    want mtools mformat
    want grub-common grub-mkimage
    [[ -d /usr/lib/grub/i386-pc ]] || want grub-pc-bin
    [[ -d /usr/lib/grub/x86_64-efi ]] || want grub-efi-amd64-bin
    want_for_guests
    # The VFIO lab can be built only on Debian.
    [[ $distribution == debian ]] || return 0
    want mmdebstrap mmdebstrap
    want e2fsprogs mke2fs
    want systemd-container systemd-nspawn
    want dpkg-dev dpkg-scanpackages
    want make make
    want gcc gcc
    want xz-utils xz
    want_library libelf1 libelf.so.1
    if ((EUID)); then
        want fakeroot fakeroot
        want uidmap newuidmap
    fi
}

install_missing() {
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600)
    if ! has apt-get || ! has dpkg; then
        echo "Install these packages (Debian's names), then try again: ${missing[*]}"
        exit 1
    fi
    if ((EUID)); then
        if ! has sudo; then
            echo "Packages are missing, and there is no sudo. Run this as root, then try again:"
            echo "  apt-get install --no-install-recommends ${missing[*]}"
            exit 1
        fi
        apt=(sudo "${apt[@]}")
    fi
    echo "Installing with apt: ${missing[*]}"
    # One broken third-party source fails the update, though the rest is usable.
    "${apt[@]}" update || echo "apt could not update every source. Trying with what it has."
    "${apt[@]}" install --yes --no-install-recommends -o Dpkg::Use-Pty=0 "${missing[@]}" >/dev/null
    # The tests start their own on loopback. The packages' would listen on the network.
    [[ -d /run/systemd/system ]] || return 0
    local package
    local -A units=([nginx-light]=nginx [slapd]=slapd [openssh-server]=ssh [xrdp]=xrdp)
    for package in "${missing[@]}"; do
        [[ -v units[$package] ]] || continue
        if ((EUID)); then sudo systemctl disable --now "${units[$package]}"
        else systemctl disable --now "${units[$package]}"; fi
    done
}
