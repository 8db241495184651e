"""Lists, creates and removes vGPUs in sysfs.

Depending on the kernel, a vGPU is either a mediated device (mdev), or a virtual function whose type
is set through NVIDIA's own files (vendor VFIO).
"""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass

from hypervisor.helper import parsing, pci
from hypervisor.helper.host_os import write_kernel_file
from hypervisor.helper.pci import PciFunction
from hypervisor.helper.protocol import HelperError, UnexpectedOutput, VgpuType
from hypervisor.helper.state import Claim

_CURRENT_TYPE = "nvidia/current_vgpu_type"


@dataclass(frozen=True)
class Vgpu:
    parent: PciFunction
    type_id: str
    # The mdev's UUID. It is None under vendor VFIO, where the virtual function is the device.
    uuid: str | None

    @property
    def path(self) -> str:
        return f"{pci.MDEVS}/{self.uuid}" if self.uuid else self.parent.path

    def detail(self, name: str) -> int | None:
        """Reads a number from one of NVIDIA's sysfs files for this vGPU, if that file exists."""
        return parsing.number(self.parent.host.read(f"{self.path}/nvidia/{name}"))

    def belongs_to(self, claim: Claim) -> bool:
        if self.uuid:
            return self.uuid == claim.id
        return (self.parent.address, self.type_id) == (claim.parent, claim.type_id)


def mechanism_of(card: PciFunction) -> str | None:
    """Returns how the card creates vGPUs, or None if sysfs shows no way at present."""
    if card.mdev_types:
        return "mdev"
    for function in card.virtual_functions():
        if function.mdev_types:
            return "mdev_vf"
        if function.read(_CURRENT_TYPE):
            return "vendor_vfio"
    return None


def parents_of(card: PciFunction) -> list[PciFunction]:
    """Returns the functions that can carry a vGPU: the card itself, or its virtual functions."""
    return [card] if card.mdev_types else card.virtual_functions()


def on_function(parent: PciFunction) -> list[Vgpu]:
    """Returns the vGPUs that exist on one PCI function."""
    found = [
        Vgpu(parent, folder.removeprefix("nvidia-") if parent.is_virtual else folder, uuid)
        for folder in parent.mdev_types
        for uuid in parent.host.entries(f"{parent.path}/mdev_supported_types/{folder}/devices")
    ]
    current = parent.read(_CURRENT_TYPE) or "0"
    if parsing.number(current) is None:
        raise UnexpectedOutput(f"{parent.path}/{_CURRENT_TYPE}", current)
    return found if current == "0" else [*found, Vgpu(parent, current, None)]


def on_card(card: PciFunction) -> list[Vgpu]:
    return [vgpu for parent in parents_of(card) for vgpu in on_function(parent)]


def direct_mdev_types(card: PciFunction) -> list[VgpuType]:
    """Returns the types of a card of any vendor that creates mdevs without virtual functions."""
    present = [vgpu.type_id for vgpu in on_function(card)]
    names = {
        folder: parsing.profile_name(card.read(f"mdev_supported_types/{folder}/name"))
        for folder in card.mdev_types
        if card.read(f"mdev_supported_types/{folder}/device_api").replace("_", "-") == pci.VFIO
    }
    uses = Counter(names.values())
    types = []
    for folder, name in names.items():
        description = card.read(f"mdev_supported_types/{folder}/description")
        max_instances = re.search(r"max_instance=([0-9]{1,9})", description)
        memory = re.search(r"framebuffer=([0-9]{1,9})M", description)
        alone = all(other == folder for other in present)
        counted = _available(card, folder) + len(present) if alone else None
        types.append(
            VgpuType(
                id=folder,
                name=name if name and uses[name] == 1 else folder,
                vram_mib=int(memory[1]) if memory else None,
                seats=int(max_instances[1]) if max_instances else counted,
                per_desktop=1 if card.is_nvidia and parsing.series(name) in ("A", "B") else None,
                display=parsing.has_graphics(name)
                if card.is_nvidia
                else "framebuffer" in description,
            )
        )
    return types


def can_create(parent: PciFunction, type_id: str) -> bool:
    if parent.mdev_types:
        folder = _folder(parent, type_id)
        return folder in parent.mdev_types and _available(parent, folder) > 0
    return type_id in parsing.creatable_ids(parent.read("nvidia/creatable_vgpu_types"))


def create(parent: PciFunction, claim: Claim) -> Vgpu:
    if parent.mdev_types:
        folder = f"{parent.path}/mdev_supported_types/{_folder(parent, claim.type_id)}"
        write_kernel_file(parent.host, f"{folder}/create", claim.id)
    else:
        write_kernel_file(parent.host, f"{parent.path}/{_CURRENT_TYPE}", claim.type_id)
    for made in on_function(parent):
        if made.belongs_to(claim):
            return made
    raise HelperError(
        f"The driver took a {claim.profile} for {parent.address}, and did not make it."
    )


def place(vgpu: Vgpu, slot: int) -> None:
    """Moves a new vGPU on a card with mixed sizes to this slot.

    From 570.86.15 the driver gives a vGPU the first free place when it is created, and ignores the
    parameter. Earlier drivers place it when its guest boots, and until then report no place.
    """
    host, found = vgpu.parent.host, vgpu.detail("placement_id")
    if found is None:
        write_kernel_file(host, f"{vgpu.path}/nvidia/vgpu_params", f"vgpu-placement-id={slot}")
    elif found != slot:
        write_kernel_file(host, f"{vgpu.path}/nvidia/placement_id", str(slot))
        if (found := vgpu.detail("placement_id")) != slot:
            raise HelperError(
                f"The driver keeps the vGPU on {vgpu.parent.address} at slot {found}, "
                f"and not at slot {slot}."
            )


def remove(vgpu: Vgpu) -> None:
    host = vgpu.parent.host
    pci.require_not_open(host, vgpu.path)
    if vgpu.uuid:
        write_kernel_file(host, f"{vgpu.path}/remove", "1")
    else:
        write_kernel_file(host, f"{vgpu.path}/{_CURRENT_TYPE}", "0")
    if any(other.uuid == vgpu.uuid for other in on_function(vgpu.parent)):
        raise HelperError(f"The driver has not let go of the vGPU on {vgpu.parent.address}.")


def _folder(parent: PciFunction, type_id: str) -> str:
    return f"nvidia-{type_id}" if parent.is_virtual else type_id


def _available(parent: PciFunction, folder: str) -> int:
    name = f"mdev_supported_types/{folder}/available_instances"
    text = parent.read(name)
    count = parsing.number(text)
    if count is None:
        raise UnexpectedOutput(f"{parent.path}/{name}", text)
    return count
