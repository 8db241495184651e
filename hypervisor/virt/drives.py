"""The disks and CD drives in a desktop's domain XML, and the order in which they boot."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element

from hypervisor import cloud_init
from hypervisor.model import DesktopSpec
from hypervisor.virt.xmltree import add, attribute

# The q35 machine has six SATA ports. The first three are for the system, data and seed disks.
_CD_TARGETS = ("sdd", "sde")


def add_system_disk(domain: Element, spec: DesktopSpec, path: str, base: str, kind: str) -> None:
    """Adds the system disk. `base` and `kind` are its image's path and format, if it has one."""
    # The whole backing chain is spelled out, so that libvirt never follows a path inside an image.
    last = _add_disk(domain, path, "qcow2", "a", sata=spec.sata)
    if base:
        last = add(last, "backingStore", type="file")
        add(last, "format", type=kind)
        add(last, "source", file=base)
    add(last, "backingStore")


def system_disk_path(domain: Element) -> str:
    return attribute(domain, "devices/disk[@device='disk']/source", "file")


def add_extra_disks(domain: Element, spec: DesktopSpec, data: str | None, seed: str | None) -> None:
    """Adds the data disk and the seed disk, unless the domain already has them."""
    present = {source.get("file") for source in domain.findall("devices/disk/source")}
    if data and data not in present:
        add(_add_disk(domain, data, "qcow2", "b", sata=spec.sata), "serial", cloud_init.DATA_SERIAL)
    if seed and seed not in present:
        if spec.windows or spec.sata:
            # Cloudbase-Init looks on CDs, and a SATA disk cannot be read-only.
            _devices(domain).append(_cd_drive("sdc", seed))
        else:
            # The kernels of cloud images have no driver for a CD drive.
            add(_add_disk(domain, seed, "raw", "c", sata=False), "readonly")


def set_discs(domain: Element, paths: Sequence[str | None], *, boot_first: bool) -> None:
    """Puts these files into the CD drives, and has the drives boot before or after the disk."""
    if not paths:
        return
    for target, path in zip(_CD_TARGETS, paths, strict=False):
        if (drive := _drive(domain, target)) is None:
            _devices(domain).append(_cd_drive(target, path))
        else:
            _insert(drive, path)
    # libvirt refuses a domain that has a boot order both under <os> and on its devices.
    for parent in (*domain.findall("os"), *domain.findall("devices/*")):
        for order in parent.findall("boot"):
            parent.remove(order)
    disk = domain.findall("devices/disk[@device='disk']")[0]
    drives = [drive for target in _CD_TARGETS if (drive := _drive(domain, target)) is not None]
    for number, device in enumerate([*drives, disk] if boot_first else [disk, *drives], 1):
        add(device, "boot", order=str(number))


def changed_drives(live: Element, paths: Sequence[str | None]) -> list[Element]:
    """Returns a running domain's CD drives that hold other files, each as it should be."""
    changed = []
    for target, path in zip(_CD_TARGETS, paths, strict=False):
        drive = _drive(live, target)
        if drive is not None and attribute(drive, "source", "file") != (path or ""):
            _insert(drive, path)
            changed.append(drive)
    return changed


def _devices(domain: Element) -> Element:
    return domain.findall("devices")[0]


def _drive(domain: Element, target: str) -> Element | None:
    return domain.find(f"devices/disk[@device='cdrom']/target[@dev='{target}']/..")


def _add_disk(domain: Element, path: str, disk_format: str, letter: str, *, sata: bool) -> Element:
    disk = add(_devices(domain), "disk", type="file", device="disk")
    add(disk, "driver", name="qemu", type=disk_format, discard="unmap")
    add(disk, "source", file=path)
    add(disk, "target", dev=f"{'sd' if sata else 'vd'}{letter}", bus="sata" if sata else "virtio")
    return disk


def _cd_drive(target: str, path: str | None) -> Element:
    drive = Element("disk", type="file", device="cdrom")
    add(drive, "target", dev=target, bus="sata")
    add(drive, "readonly")
    _insert(drive, path)
    return drive


def _insert(drive: Element, path: str | None) -> None:
    for child in [each for each in drive if each.tag in ("driver", "source", "backingStore")]:
        drive.remove(child)
    add(drive, "driver", name="qemu", type="raw")
    drive.findall("target")[0].attrib.pop("tray", None)
    if path:
        add(drive, "source", file=path)
