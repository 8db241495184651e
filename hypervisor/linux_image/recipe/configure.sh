#!/bin/sh
# configure.sh VARIANT...: runs in the image, and copies in the files of each variant.
set -eu
for variant; do
    cp -R --no-preserve=mode "/run/source/$variant/." /
    for unit in "/run/source/$variant"/etc/systemd/user/*.service; do
        systemctl --global enable "$(basename "$unit")"
    done
done
systemctl enable systemd-networkd bookables-owner
# Nothing needs the network to be up, and a desktop without one would wait two minutes for it.
systemctl mask systemd-networkd-wait-online
# A guest calls nothing outside unless its owner asks it to.
systemctl mask apt-daily.timer apt-daily-upgrade.timer
ln -s /opt/jupyterlab/bin/jupyter /usr/local/bin/jupyter
ldconfig
