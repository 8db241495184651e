"""Reads PCI functions from sysfs, and finds the cards among them."""

from __future__ import annotations

import re

from hypervisor.helper.host_os import HostOS
from hypervisor.helper.parsing import number
from hypervisor.helper.protocol import InUse

DEVICES = "/sys/bus/pci/devices"
MDEVS = "/sys/bus/mdev/devices"
NVIDIA = "10de"
VFIO = "vfio-pci"
_DATABASES = ("/usr/share/misc/pci.ids", "/usr/share/hwdata/pci.ids")


class PciFunction:
    """One PCI function: a card, one of its virtual functions, or a part such as its audio."""

    def __init__(self, host: HostOS, address: str) -> None:
        self.host = host
        self.address = address
        self.path = f"{DEVICES}/{address}"

    def read(self, name: str) -> str:
        return self.host.read(f"{self.path}/{name}") or ""

    @property
    def ids(self) -> str:
        """The vendor and product ids, such as 10de:2235."""
        return ":".join(self.read(name).removeprefix("0x") for name in ("vendor", "device"))

    @property
    def is_nvidia(self) -> bool:
        return self.ids.startswith(NVIDIA)

    @property
    def driver(self) -> str | None:
        return self.host.link_target(f"{self.path}/driver")

    @property
    def mdev_types(self) -> list[str]:
        return self.host.entries(f"{self.path}/mdev_supported_types")

    @property
    def max_virtual_functions(self) -> int:
        return number(self.read("sriov_totalvfs")) or 0

    def virtual_functions(self) -> list[PciFunction]:
        """Returns the card's SR-IOV virtual functions, in the order of their numbers."""
        links = [name for name in self.host.entries(self.path) if name.startswith("virtfn")]
        links.sort(key=lambda name: (len(name), name))
        targets = (self.host.link_target(f"{self.path}/{name}") for name in links)
        return [PciFunction(self.host, address) for address in targets if address]

    def iommu_group(self) -> list[PciFunction]:
        """Returns the functions that must be passed through together, beginning with this one.

        PCI bridges and virtual functions are left out, since they stay with the host.
        """
        names = self.host.entries(f"{self.path}/iommu_group/devices")
        members = [PciFunction(self.host, name) for name in names]
        members.sort(key=lambda member: member.address != self.address)
        return [
            member
            for member in members
            if not member.read("class").startswith("0x0604") and not member.is_virtual
        ]

    @property
    def is_virtual(self) -> bool:
        return self.host.link_target(f"{self.path}/physfn") is not None

    def is_card(self) -> bool:
        display = self.read("class").startswith("0x03")
        # A boot display that is not NVIDIA's is the host's own console, and does not count.
        usable = display and (self.is_nvidia or self.read("boot_vga") != "1")
        return (usable or bool(self.mdev_types)) and not self.is_virtual

    def model(self) -> str:
        """Returns the name from the PCI database, for a card that NVIDIA's driver has not named."""
        vendor, product = self.ids.split(":")
        database = next(filter(None, map(self.host.read, _DATABASES)), "")
        section = re.search(rf"^{vendor}  .*\n((?:[\t#].*\n)*)", database, re.MULTILINE)
        row = section and re.search(rf"^\t{product}  (.+)", section[1], re.MULTILINE)
        return model_name(vendor, row[1]) if row else f"PCI device {self.ids}"


def cards(host: HostOS) -> list[PciFunction]:
    functions = (PciFunction(host, address) for address in host.entries(DEVICES))
    return [function for function in functions if function.is_card()]


def has_nvswitch(host: HostOS) -> bool:
    functions = (PciFunction(host, address) for address in host.entries(DEVICES))
    return any(f.read("class").startswith("0x0680") and f.is_nvidia for f in functions)


def model_name(vendor: str, product: str) -> str:
    """Turns a PCI database name like "TU104GL [Tesla T4]" into NVIDIA's own form, "Tesla T4"."""
    board = re.search(r"\[(.+)\]", product)
    if vendor != NVIDIA or board is None:
        return product
    return board[1] if board[1].startswith(("Tesla", "Quadro")) else f"NVIDIA {board[1]}"


def require_not_open(host: HostOS, path: str) -> None:
    """Raises `InUse` if a process has the VFIO device at this sysfs path open.

    Removing or unbinding an open device would block in the kernel, where no time limit can end it.
    """
    files = [f"/dev/vfio/devices/{name}" for name in host.entries(f"{path}/vfio-dev")]
    if group := host.link_target(f"{path}/iommu_group"):
        files.append(f"/dev/vfio/{group}")
    if process := host.process_using(files):
        raise InUse(f"Device {path.rpartition('/')[2]} is in use by {process}.")
