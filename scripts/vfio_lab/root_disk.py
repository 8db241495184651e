"""The lab's disk: a small Debian with libvirt, from this machine's own apt sources."""

import os
import platform
import re
from pathlib import Path

from . import LabUnavailable
from .commands import run

_PACKAGES = (
    "libvirt-daemon-system",
    "libvirt-clients",
    "qemu-system-x86",
    "qemu-utils",
    "mdevctl",
    "udev",
    "kmod",
    "openssh-server",
    "sudo",
    "python3",
    "netcat-openbsd",
)
_DPKG_OPTIONS = (
    "force-unsafe-io",
    "path-exclude=/usr/share/doc/*",
    "path-exclude=/usr/share/locale/*",
    # libvirt probes every emulator that it finds, which is slow under emulation.
    "path-exclude=/usr/bin/qemu-system-i386",
)


def build(disk: Path, scratch: Path) -> None:
    bootstrap(disk, scratch, "3G", "--variant=essential", f"--include={','.join(_PACKAGES)}")


def bootstrap(disk: Path, scratch: Path, size: str, *options: str) -> None:
    """Writes a disk with the Debian that these options of mmdebstrap describe."""
    scratch.mkdir()
    archive, root = scratch / "root.tar", scratch / "root"
    suite = platform.freedesktop_os_release().get("VERSION_CODENAME", "")
    run(
        "mmdebstrap",
        *options,
        *(f"--aptopt={option}" for option in _apt_options()),
        *(f"--dpkgopt={option}" for option in _DPKG_OPTIONS),
        suite,
        archive,
        "-",
        stdin=_sources(suite),
    )
    root.mkdir()
    # An ordinary user keeps the files' owners through fakeroot.
    owners = scratch / "owners"
    owners.touch()
    as_root: list[str | Path] = ["fakeroot", "-i", owners, "-s", owners] if os.geteuid() else []
    run(*as_root, "tar", "-xf", archive, "-C", root, "--numeric-owner", "--exclude=./dev/*")
    run(*as_root, "mke2fs", "-q", "-t", "ext4", "-O", "^has_journal", "-d", root, disk, size)


def _sources(suite: str) -> str:
    listing = run(
        "apt-get",
        "indextargets",
        "--format=deb $(REPO_URI) $(RELEASE) main",
        "Identifier: Packages",
        "Origin: Debian",
        "Component: main",
    )
    lines = sorted({line for line in listing.splitlines() if "backports" not in line})
    if not lines:
        raise LabUnavailable(f"apt knows no Debian source for {suite}. Run `apt-get update`.")
    return "\n".join(lines) + "\n"


def _apt_options() -> list[str]:
    """How this machine reaches its mirror."""
    pattern = re.compile(r"Acquire::(https?::|Check-|Retries)", re.IGNORECASE)
    return [line for line in run("apt-config", "dump").splitlines() if pattern.match(line)]
