"""Builds the kernel, initramfs and disk of a stock Debian, once for each version of the recipe."""

import shlex
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from hypervisor.cache import cached_build
from hypervisor.errors import HostError
from hypervisor.tiny_guest import distribution, initramfs
from hypervisor.tiny_guest.kernel import direct_boot_image

from .. import LabUnavailable, mdpy, root_disk
from ..build import check_machine

_HERE = Path(__file__).parent
# Debian's installer adds these to the base system when only "SSH server" is ticked.
_PACKAGES = ("linux-image-amd64", "apparmor", "dbus", "libpam-systemd", "openssh-server")
_DISK_MODULES = ("virtio_pci", "virtio_blk", "crc32c_generic", "ext4")


def ensure_built(say: Callable[[str], None]) -> Path:
    """The folder that holds it, with dpkg's list of packages as `status`."""
    shared = [_HERE.parent / name for name in ("mdpy.py", "root_disk.py", "serve.sh")]
    recipe = [Path(__file__), _HERE / "init.sh", _HERE / "customize.sh", *shared]
    try:
        return cached_build("stock-debian", recipe, lambda output: _build(output, say))
    except (HostError, OSError) as error:
        raise LabUnavailable(str(error)) from error


def _build(output: Path, say: Callable[[str], None]) -> None:
    check_machine()
    say("Building a stock Debian for the lab (once, a few minutes)...")
    with tempfile.TemporaryDirectory(dir=output.parent) as name:
        scratch = Path(name)
        kernel = distribution.find_kernel(scratch / "kernel")
        programs = {
            "bin/busybox": distribution.find_busybox(scratch / "busybox").read_bytes(),
            "init": (_HERE / "init.sh").read_bytes(),
        }
        (output / "initrd").write_bytes(initramfs.pack(programs, kernel.modules(_DISK_MODULES)))
        (output / "kernel").write_bytes(direct_boot_image(kernel.image))

        files = scratch / "files"
        files.mkdir()
        (files / "mdpy.ko").write_bytes(mdpy.build(kernel.module_dir.name, scratch / "mdpy"))
        for script in (_HERE / "customize.sh", _HERE.parent / "serve.sh"):
            shutil.copy(script, files)
        # The files are copied in, since an ordinary user's hooks cannot read that user's folders.
        hooks = (
            f"copy-in {shlex.quote(str(files))} /tmp",
            'sh "$1/tmp/files/customize.sh" "$1" "$1/tmp/files"',
            f"download /var/lib/dpkg/status {shlex.quote(str(output / 'status'))}",
        )
        root_disk.bootstrap(
            output / "disk",
            scratch / "disk",
            "8G",
            "--variant=important",
            f"--include={','.join(_PACKAGES)}",
            # Debian's own initramfs is not used, and would be made again at each installation.
            '--essential-hook=ln -s /bin/true "$1/usr/sbin/update-initramfs" && chroot "$1" '
            "dpkg-divert --no-rename /usr/sbin/update-initramfs",
            # Nothing may be cleaned up afterwards, since the hook has replaced apt's sources.
            "--skip=cleanup/apt",
            '--customize-hook=rm -rf "$1"/var/lib/apt/lists/* "$1"/var/cache/apt/archives/*.deb',
            *(f"--customize-hook={hook}" for hook in hooks),
        )
