"""Builds the lab's kernel, initramfs and disk, once for each version of the recipe."""

import os
import platform
import shutil
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from hypervisor.cache import cached_build
from hypervisor.errors import HostError
from hypervisor.tiny_guest import distribution, initramfs
from hypervisor.tiny_guest.kernel import direct_boot_image

from . import LabUnavailable, mdpy, root_disk
from .commands import PATH

_HERE = Path(__file__).parent
_PACKAGES_BY_PROGRAM = {
    "mmdebstrap": "mmdebstrap",
    "mke2fs": "e2fsprogs",
    "make": "make",
    "gcc": "gcc",
    "xz": "xz-utils",
    "qemu-system-x86_64": "qemu-system-x86",
}
_MODULES = (
    *("virtio_pci", "virtio_blk", "virtio_net", "crc32c_generic", "ext4"),
    *("vfio_iommu_type1", "vfio_pci", "mdev"),
    # QEMU emulates AMD's virtualization. With it a guest in the lab boots in under a minute, while
    # one that is emulated a second time hardly ever finishes.
    "kvm_amd",
)


def ensure_built(say: Callable[[str], None]) -> Path:
    """The folder that holds the lab. Raises `LabUnavailable`."""
    recipe = [_HERE / name for name in ("build.py", "mdpy.py", "root_disk.py")]
    try:
        return cached_build(
            "vfio-lab", [*recipe, *_HERE.glob("*.sh")], lambda output: _build(output, say)
        )
    except (HostError, OSError) as error:
        raise LabUnavailable(str(error)) from error


def _build(output: Path, say: Callable[[str], None]) -> None:
    check_machine()
    say("Building the VFIO lab from the distribution's packages (once, a few minutes)...")
    with tempfile.TemporaryDirectory(dir=output.parent) as scratch, ThreadPoolExecutor() as pool:
        disk = pool.submit(root_disk.build, output / "disk", Path(scratch, "disk"))
        _build_boot_files(output, Path(scratch))
        disk.result()


def _build_boot_files(output: Path, scratch: Path) -> None:
    kernel = distribution.find_kernel(scratch / "kernel")
    modules = kernel.modules(_MODULES)
    modules["mdpy"] = mdpy.build(kernel.module_dir.name, scratch / "mdpy")
    programs = {
        "bin/busybox": distribution.find_busybox(scratch / "busybox").read_bytes(),
        "init": (_HERE / "init.sh").read_bytes(),
        "lab/start": (_HERE / "start.sh").read_bytes(),
        "lab/serve": (_HERE / "serve.sh").read_bytes(),
    }
    (output / "initrd").write_bytes(initramfs.pack(programs, modules))
    (output / "kernel").write_bytes(direct_boot_image(kernel.image))


def check_machine() -> None:
    if platform.machine() != "x86_64" or platform.freedesktop_os_release()["ID"] != "debian":
        raise LabUnavailable("it is built from Debian's packages, on x86-64 Debian.")
    wanted = dict(_PACKAGES_BY_PROGRAM)
    if os.geteuid():
        wanted |= {"fakeroot": "fakeroot", "newuidmap": "uidmap"}
    missing = [package for name, package in wanted.items() if not shutil.which(name, path=PATH)]
    if missing:
        raise LabUnavailable(f"these packages are missing: {' '.join(missing)}")
