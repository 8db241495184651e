"""Checks that this computer can build the image, before the build begins."""

import getpass
import os
import platform
import shutil
from pathlib import Path

from hypervisor.errors import HostError
from hypervisor.linux_image import namespaces

_PACKAGES_BY_PROGRAM = {
    "mmdebstrap": "mmdebstrap",
    "qemu-img": "qemu-utils",
    "setpriv": "util-linux",
    "unshare": "util-linux",
}
_PACKAGES_BY_FILE = {
    "/usr/share/keyrings/debian-archive-keyring.gpg": "debian-archive-keyring",
    "/etc/ssl/certs/ca-certificates.crt": "ca-certificates",
}


def check_tools() -> None:
    if platform.machine() != "x86_64":
        raise HostError("The image can be built only on an x86-64 computer.")
    programs = _PACKAGES_BY_PROGRAM | ({"newuidmap": "uidmap"} if os.geteuid() else {})
    missing = {p for name, p in programs.items() if not shutil.which(name, path=namespaces.PATH)}
    missing |= {package for path, package in _PACKAGES_BY_FILE.items() if not Path(path).exists()}
    if missing:
        raise HostError(
            "The build needs Debian or Ubuntu, and some more packages. "
            f"Run: sudo apt-get install {' '.join(sorted(missing))}"
        )
    try:
        namespaces.run("true")
    except HostError as error:
        advice = (
            f"Check that {getpass.getuser()} has 65536 ids in /etc/subuid and in /etc/subgid."
            if os.geteuid()
            else "A container must be privileged."
        )
        raise HostError(f"The build cannot make namespaces ({error}). {advice}") from error


def check_room(needs: list[tuple[Path, int]]) -> None:
    """Checks that each folder has that many GiB free. The needs of one file system add up."""
    for folder, _ in needs:
        gib = sum(need for other, need in needs if other.stat().st_dev == folder.stat().st_dev)
        if (free := shutil.disk_usage(folder).free) < gib << 30:
            raise HostError(
                f"The build needs {gib} GiB free in {folder}, which has {free / 2**30:.1f} GiB."
            )
