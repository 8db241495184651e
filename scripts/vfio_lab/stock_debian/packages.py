"""The folder that stands in for Debian's mirror and the Python package index."""

import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from hypervisor.tiny_guest.distribution import dependencies

from ..commands import run

# The site itself downloads these, without their dependencies, to build the tiny guest.
_FOR_THE_TINY_GUEST = (
    *("linux-image-amd64", "busybox-static", "qemu-guest-agent"),
    *("dropbear-bin", "libtomcrypt1", "libtommath1", "openssh-sftp-server"),
)


def add_debs(folder: Path, status: Path, installs: Sequence[Sequence[str]]) -> None:
    """Makes an apt repository of what each `apt-get install` with these arguments would fetch.

    `status` is dpkg's list of the packages that the machine has already.
    """
    (folder / "partial").mkdir(parents=True)
    settings = (
        *(f"-oDir::State::status={status}", f"-oDir::Cache::archives={folder}"),
        *("-oDir::Cache::pkgcache=", "-oDir::Cache::srcpkgcache=", "-oDebug::NoLocking=1"),
    )
    for arguments in installs:
        run("apt-get", *settings, "--download-only", "--yes", "install", *arguments)
    kernel = [name for name in dependencies("linux-image-amd64") if name.startswith("linux-image")]
    run("env", "-C", folder, "apt-get", "download", *_FOR_THE_TINY_GUEST, *kernel)
    for archive in folder.glob("*.deb"):
        _decompress(archive, folder / "partial")
    # apt computes each checksum that is listed, so only the one that it insists on is.
    index = run("env", "-C", folder, "dpkg-scanpackages", "--hash=sha256", ".")
    (folder / "Packages").write_text(index)


def add_wheels(folder: Path, requirement: str, lock: Path) -> None:
    """Downloads what pip needs to install this, and to build what is published only as source."""
    pip = [sys.executable, "-m", "pip", "--python", "/usr/bin/python3"]
    run(
        *pip, "download", "--dest", folder, "--constraint", lock, requirement, "setuptools", "wheel"
    )


def make_disk(folder: Path, disk: Path) -> None:
    run("mke2fs", "-q", "-t", "ext4", "-O", "^has_journal", "-d", folder, disk, "4G")


def _decompress(archive: Path, scratch: Path) -> None:
    """Stores the package's files uncompressed, since xz takes minutes under emulation."""
    (scratch / "debian-binary").write_text("2.0\n")
    for name, option in (("control.tar", "--ctrl-tarfile"), ("data.tar", "--fsys-tarfile")):
        with (scratch / name).open("wb") as member:
            subprocess.run(["dpkg-deb", option, archive], stdout=member, check=True)
    archive.unlink()
    members = [scratch / name for name in ("debian-binary", "control.tar", "data.tar")]
    run("ar", "rcS", archive, *members)
    for path in members:
        path.unlink()
