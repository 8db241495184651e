"""What sysfs says about PCI functions."""

from __future__ import annotations

import re

from hypervisor.helper.machine import Machine
from hypervisor.helper.parsing import number
from hypervisor.helper.wire import InUse

DEVICES = "/sys/bus/pci/devices"
MDEVS = "/sys/bus/mdev/devices"
NVIDIA = "10de"
VFIO = "vfio-pci"
_DATABASES = ("/usr/share/misc/pci.ids", "/usr/share/hwdata/pci.ids")


class Function:
    def __init__(self, machine: Machine, address: str) -> None:
        self.machine = machine
        self.address = address
        self.path = f"{DEVICES}/{address}"

    def read(self, name: str) -> str:
        return self.machine.read(f"{self.path}/{name}") or ""

    @property
    def ids(self) -> str:
        return ":".join(self.read(name).removeprefix("0x") for name in ("vendor", "device"))

    @property
    def is_nvidia(self) -> bool:
        return self.ids.startswith(NVIDIA)

    @property
    def driver(self) -> str | None:
        return self.machine.target(f"{self.path}/driver")

    @property
    def mdev_types(self) -> list[str]:
        return self.machine.entries(f"{self.path}/mdev_supported_types")

    @property
    def most_functions(self) -> int:
        return number(self.read("sriov_totalvfs")) or 0

    def functions(self) -> list[Function]:
        """Its virtual functions, in the order of their numbers."""
        links = [name for name in self.machine.entries(self.path) if name.startswith("virtfn")]
        links.sort(key=lambda name: (len(name), name))
        targets = (self.machine.target(f"{self.path}/{name}") for name in links)
        return [Function(self.machine, address) for address in targets if address]

    def group(self) -> list[Function]:
        """What must be passed through with it, itself first. Bridges stay with the host."""
        names = self.machine.entries(f"{self.path}/iommu_group/devices")
        members = [Function(self.machine, name) for name in names]
        members.sort(key=lambda member: member.address != self.address)
        return [
            member
            for member in members
            if not member.read("class").startswith("0x0604") and not member.is_virtual
        ]

    @property
    def is_virtual(self) -> bool:
        return self.machine.target(f"{self.path}/physfn") is not None

    def is_card(self) -> bool:
        display = self.read("class").startswith("0x03")
        # Another vendor's boot display is the server's own console.
        spare = display and (self.is_nvidia or self.read("boot_vga") != "1")
        return (spare or bool(self.mdev_types)) and not self.is_virtual

    def model(self) -> str:
        """For a card that NVIDIA's driver has never named."""
        vendor, product = self.ids.split(":")
        database = next(filter(None, map(self.machine.read, _DATABASES)), "")
        section = re.search(rf"^{vendor}  .*\n((?:[\t#].*\n)*)", database, re.MULTILINE)
        row = section and re.search(rf"^\t{product}  (.+)", section[1], re.MULTILINE)
        return model_name(vendor, row[1]) if row else f"PCI device {self.ids}"


def cards(machine: Machine) -> list[Function]:
    functions = (Function(machine, address) for address in machine.entries(DEVICES))
    return [function for function in functions if function.is_card()]


def model_name(vendor: str, product: str) -> str:
    """The PCI database says "TU104GL [Tesla T4]" where NVIDIA's driver says "Tesla T4"."""
    board = re.search(r"\[(.+)\]", product)
    if vendor != NVIDIA or board is None:
        return product
    return board[1] if board[1].startswith(("Tesla", "Quadro")) else f"NVIDIA {board[1]}"


def require_closed(machine: Machine, path: str) -> None:
    """Removing or unbinding a device that is open blocks in the kernel, beyond any time limit."""
    files = [f"/dev/vfio/devices/{name}" for name in machine.entries(f"{path}/vfio-dev")]
    if group := machine.target(f"{path}/iommu_group"):
        files.append(f"/dev/vfio/{group}")
    if process := machine.opener(files):
        raise InUse(f"Device {path.rpartition('/')[2]} is in use by {process}.")
