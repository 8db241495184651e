#!/bin/sh
# Runs in the image, and installs the driver and the licence token that are in /run/work/nvidia.
set -eu
cd /run/work/nvidia
kernel=$(basename /lib/modules/*)

# Installers build for the kernel that `uname -r` names, which would be this computer's.
mkdir /run/bin
printf '#!/bin/sh\n[ "$*" = -r ] && echo %s || exec /usr/bin/uname "$@"\n' "$kernel" >/run/bin/uname
chmod +x /run/bin/uname
PATH=/run/bin:$PATH

echo 'blacklist nouveau' >/etc/modprobe.d/bookables-nouveau.conf
if [ -e driver.run ]; then
    sh driver.run --ui=none --no-questions --dkms --kernel-name="$kernel" \
        --no-x-check --no-nouveau-check --no-backup
else
    mkdir -p /run/apt/partial
    apt="apt-get -c /run/work/apt.conf -o Dir::Etc::SourceList=/run/work/sources.list"
    apt="$apt -o Dir::State::Lists=/run/apt -o Acquire::https::CaInfo=/run/certificates.crt"
    apt="$apt -o DPkg::Path=$PATH -o DPkg::Use-Pty=0"
    $apt update
    $apt install --yes --no-install-recommends ./driver.deb
    apt-get clean
fi
dkms autoinstall -k "$kernel"
depmod "$kernel"
# Debian's own packages give the module the second name.
if ! modinfo -k "$kernel" -n nvidia && ! modinfo -k "$kernel" -n nvidia-current; then
    echo "The driver built no module named nvidia for Linux $kernel."
    exit 1
fi

if [ -e licence.tok ]; then
    if [ ! -e /etc/nvidia/gridd.conf.template ]; then
        echo "This driver takes no licence token. Only a vGPU guest driver does."
        exit 1
    fi
    install -D -m 744 licence.tok /etc/nvidia/ClientConfigToken/client_configuration_token.tok
    # With this value, the driver asks for the licence that suits its vGPU profile.
    { sed '/^FeatureType=/d' /etc/nvidia/gridd.conf.template; echo FeatureType=1; } \
        >/etc/nvidia/gridd.conf
fi
