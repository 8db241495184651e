"""Gets the tiny guest's kernel and programs from the Linux distribution, without root."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from hypervisor.errors import HostError
from hypervisor.tiny_guest.kernel import Kernel, is_static

# The first is Debian's kernel package, and the second is Ubuntu's.
_KERNEL_METAPACKAGES = ("linux-image-amd64", "linux-image-virtual")


class PackageError(HostError):
    """apt is missing, or could not supply a package."""


def find_kernel(scratch: Path) -> Kernel:
    """Downloads the distribution's kernel into `scratch`. If apt fails, uses one from /boot."""
    try:
        unpack(_kernel_packages(), scratch)
        root, reason = scratch, "the package holds no kernel"
    except PackageError as error:
        root, reason = Path("/"), str(error)
    if kernel := kernel_under(root):
        return kernel
    raise HostError(
        f"The tiny guest needs a Linux kernel. None in /boot is readable, and apt gave none "
        f"({reason}). On Debian or Ubuntu, run `sudo apt-get update` and try again."
    )


def kernel_under(root: Path) -> Kernel | None:
    """Returns a readable kernel in `root`/boot whose modules are there too, or None."""
    for image in sorted(root.glob("boot/vmlinuz-*"), reverse=True):
        release = image.name.removeprefix("vmlinuz-")
        for modules in (root / "lib/modules" / release, root / "usr/lib/modules" / release):
            if modules.is_dir() and os.access(image, os.R_OK):
                return Kernel(image, modules)
    return None


def find_busybox(scratch: Path) -> Path:
    """Returns a statically linked busybox, downloading it into `scratch` if none is installed."""
    installed = shutil.which("busybox")
    if installed and is_static(Path(installed)):
        return Path(installed)
    try:
        unpack(["busybox-static"], scratch)
    except PackageError as error:
        raise HostError(
            f"The tiny guest needs a statically linked busybox. Install one ({error})."
        ) from error
    return next(scratch.glob("**/bin/busybox"))


def find_agent(scratch: Path) -> dict[str, bytes]:
    """Returns QEMU's guest agent and its libraries by path, or nothing if apt cannot supply it."""
    try:
        unpack(["qemu-guest-agent"], scratch)
        return _with_libraries(scratch, {"bin/qemu-ga": "**/*bin/qemu-ga"})
    except PackageError:
        return {}


def find_ssh_server(scratch: Path) -> dict[str, bytes]:
    """Does the same as `find_agent`, for Dropbear and the SFTP server that it starts."""
    programs = {
        "bin/dropbear": "**/*bin/dropbear",
        "bin/dropbearkey": "**/*bin/dropbearkey",
        "usr/lib/sftp-server": "**/openssh/sftp-server",
    }
    try:
        libraries = [name for name in dependencies("dropbear-bin") if name.startswith("libtom")]
        unpack(["dropbear-bin", "openssh-sftp-server", *libraries], scratch)
        return _with_libraries(scratch, programs)
    except PackageError:
        return {}


def find_file_system_tools(scratch: Path) -> dict[str, bytes]:
    """Does the same as `find_agent`, for blkid and e2fsprogs. It prefers the installed ones."""
    names = ("blkid", "debugfs", "e2fsck")
    installed = [Path(p) for name in names if (p := shutil.which(name, path="/usr/sbin:/sbin"))]
    try:
        if len(installed) == len(names):
            (scratch / "sbin").mkdir(parents=True)
            for program in installed:
                shutil.copy(program, scratch / "sbin")
        else:
            needed = ("libext2fs", "libss", "libcom-err")
            libraries = [name for name in dependencies("e2fsprogs") if name.startswith(needed)]
            unpack(["util-linux", "e2fsprogs", *libraries], scratch)
        return _with_libraries(scratch, {f"bin/{name}": f"**/sbin/{name}" for name in names})
    except PackageError:
        return {}


def dependencies(package: str) -> list[str]:
    listing = _run(["apt-cache", "depends", "--important", package])
    return re.findall(r"Depends: ([\w.+-]+)", listing)


def unpack(packages: list[str], root: Path) -> None:
    """Downloads the packages and extracts their files under `root`. Installs nothing."""
    root.mkdir(parents=True, exist_ok=True)
    _run(["apt-get", "download", *packages], root)
    for archive in root.glob("*.deb"):
        _run(["dpkg", "-x", archive.name, "."], root)
        archive.unlink()


def _with_libraries(root: Path, programs: dict[str, str]) -> dict[str, bytes]:
    """Reads programs under `root`, and their libraries. `programs` maps each new path to a pattern.

    A library that is not under `root` is the host's own. QEMU needs those too, so a host that runs
    guests has them.
    """
    unpacked = ":".join({str(path.parent) for path in root.glob("**/lib*.so.*")})
    files = {}
    for name, pattern in programs.items():
        program = next(root.glob(pattern))
        files[name] = program.read_bytes()
        listing = _run(["env", f"LD_LIBRARY_PATH={unpacked}", "ldd", str(program)])
        for path in re.findall(r"(/.+) \(0x", listing):
            files[path.removeprefix(str(root)).lstrip("/")] = Path(path).read_bytes()
    return files


def _kernel_packages() -> list[str]:
    for metapackage in _KERNEL_METAPACKAGES:
        try:
            images = [name for name in dependencies(metapackage) if name.startswith("linux-image")]
        except PackageError:
            continue
        if images:
            modules = [name for name in dependencies(images[0]) if name.startswith("linux-modules")]
            return [images[0], *modules]
    raise PackageError("apt is missing, or lists no kernel package")


def _run(command: list[str], folder: Path | None = None) -> str:
    environment = {**os.environ, "LC_ALL": "C"}
    try:
        done = subprocess.run(
            command, cwd=folder, env=environment, capture_output=True, text=True, timeout=600
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise PackageError(f"{command[0]}: {error}") from error
    if done.returncode:
        raise PackageError(f"{command[0]}: {done.stderr.strip()}")
    return done.stdout
