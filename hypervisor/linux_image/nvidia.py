"""Checks the NVIDIA guest driver and licence token that an admin gives, before the build begins."""

import re
import subprocess
from pathlib import Path

from hypervisor.errors import HostError

_TOKEN_BYTES = range(1, 2**16)
# NVIDIA ships the node's driver in the same download as the guest's.
_FOR_THE_NODE = re.compile(r"vgpu-kvm|^nvidia-vgpu")


def files_to_install(driver: Path | None, token: Path | None) -> dict[str, Path]:
    """Returns the files by the names that recipe/nvidia.sh expects. Raises `HostError`."""
    if driver is None:
        if token:
            raise HostError("A licence token is of use only with a driver.")
        return {}
    _check_driver(driver.absolute())
    if token and (token.suffix != ".tok" or token.stat().st_size not in _TOKEN_BYTES):
        raise HostError(f"{token.name} is not a licence token, which is a small .tok file.")
    return {f"driver{driver.suffix}": driver} | ({"licence.tok": token} if token else {})


def _check_driver(driver: Path) -> None:
    if _FOR_THE_NODE.search(driver.name):
        raise HostError(
            f"{driver.name} is the driver for a node. The guest's has “grid” in its name."
        )
    if driver.suffix == ".run":
        with driver.open("rb") as file:
            is_driver = re.match(rb"#!.*NVIDIA", file.read(4096), re.DOTALL) is not None
        check: list[str | Path] = ["sh", driver, "--check"]
    elif driver.suffix == ".deb":
        fields = ["dpkg-deb", "--show", "--showformat=${Package}:${Architecture}", str(driver)]
        package = subprocess.run(fields, capture_output=True).stdout
        is_driver = re.fullmatch(rb"nvidia.*:(amd64|all)", package) is not None
        check = ["dpkg-deb", "--contents", driver]
    else:
        raise HostError(
            f"{driver.name} is not a .run or .deb file. Unpack NVIDIA's download first."
        )
    if not is_driver:
        raise HostError(f"{driver.name} is not an NVIDIA driver for x86-64 Linux.")
    if subprocess.run(check, stdin=subprocess.DEVNULL, capture_output=True).returncode:
        raise HostError(f"{driver.name} is damaged or incomplete. Download it again.")
