"""Builds the kernel's sample mediated display from the distribution's source package."""

import re
from pathlib import Path

from hypervisor.tiny_guest.distribution import dependencies, unpack

from . import LabUnavailable
from .commands import run

# libvirt sees only parents that sit on a bus, so the sample borrows QEMU's PCI test device.
_PARENT = "&pci_get_device(0x1b36, 0x0005, NULL)->dev"


def build(release: str, scratch: Path) -> bytes:
    series = ".".join(release.split(".")[:2])
    source, headers = f"linux-source-{series}", f"linux-headers-{release}"
    needed = [n for n in dependencies(headers) if n.startswith(("linux-headers", "linux-kbuild"))]
    unpack([source, headers, *needed], scratch)
    trees = scratch / "usr/src"
    run("tar", "-xf", trees / f"{source}.tar.xz", "-C", scratch, f"{source}/samples/vfio-mdev")
    sample = scratch / source / "samples/vfio-mdev"
    code, changes = re.subn(
        r"(mdev_register_parent\(&mdpy_parent,\s*)&mdpy_dev",
        rf"\1{_PARENT}",
        (sample / "mdpy.c").read_text(),
    )
    if changes != 1:
        raise LabUnavailable(f"mdpy in Linux {series} registers its parent in an unknown way.")
    (sample / "mdpy.c").write_text(f"#include <linux/pci.h>\n{code}")
    (sample / "Makefile").write_text("obj-m := mdpy.o\n")
    # The headers' own Makefile expects to be installed, so its two halves are named here.
    common = next(trees.glob("linux-headers-*-common"))
    run("make", "-C", common, f"O={trees / headers}", f"M={sample}", "modules")
    return (sample / "mdpy.ko").read_bytes()
