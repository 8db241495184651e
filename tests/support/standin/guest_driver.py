"""Stand-ins for NVIDIA's guest driver, which may not be redistributed.

They install an empty kernel module named nvidia through the real DKMS, as NVIDIA's files do.
"""

import subprocess

_INSTALL = r"""
mkdir -p /usr/src/nvidia-1 /etc/nvidia && cd /usr/src/nvidia-1
printf '#include <linux/module.h>\nMODULE_LICENSE("GPL");\n' >nvidia.c
echo 'obj-m := nvidia.o' >Makefile
cat >dkms.conf <<END
PACKAGE_NAME=nvidia
PACKAGE_VERSION=1
BUILT_MODULE_NAME=nvidia
DEST_MODULE_LOCATION=/updates
AUTOINSTALL=yes
END
echo FeatureType=0 >/etc/nvidia/gridd.conf.template
dkms install nvidia/1 -k "$(uname -r)"
"""


def run_file(folder):
    """Like NVIDIA's, it answers --check by testing whether it is whole."""
    path = folder / "NVIDIA-Linux-x86_64-1-grid.run"
    check = '[ "$1" != --check ] || exec grep -qx "# End" "$0"'
    path.write_text(f"#!/bin/sh\n# A stand-in for NVIDIA's.\nset -e\n{check}{_INSTALL}# End\n")
    return path


def deb_file(folder, package="nvidia-linux-grid-1", depends="dkms"):
    control = folder / package / "DEBIAN"
    control.mkdir(parents=True)
    (control / "control").write_text(
        f"Package: {package}\nVersion: 1\nArchitecture: amd64\nDepends: {depends}\n"
        "Maintainer: The tests\nDescription: A stand-in\n"
    )
    (control / "postinst").write_text(f"#!/bin/sh\nset -e{_INSTALL}")
    (control / "postinst").chmod(0o755)
    path = folder / f"{package}_1_amd64.deb"
    subprocess.run(["dpkg-deb", "--build", control.parent, path], check=True, capture_output=True)
    return path
