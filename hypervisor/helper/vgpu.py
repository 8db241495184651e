"""One vGPU on one PCI function: as a mediated device, or through NVIDIA's own VFIO files."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass

from hypervisor.helper import parsing, pci
from hypervisor.helper.machine import put
from hypervisor.helper.memory import Claim
from hypervisor.helper.pci import Function
from hypervisor.helper.wire import Failure, Unreadable, VgpuType

_CURRENT = "nvidia/current_vgpu_type"


@dataclass(frozen=True)
class Vgpu:
    parent: Function
    type_id: str
    # None under vendor VFIO, where the function is the device.
    uuid: str | None

    @property
    def path(self) -> str:
        return f"{pci.MDEVS}/{self.uuid}" if self.uuid else self.parent.path

    def detail(self, name: str) -> int | None:
        return parsing.number(self.parent.machine.read(f"{self.path}/nvidia/{name}"))

    def answers_to(self, claim: Claim) -> bool:
        if self.uuid:
            return self.uuid == claim.id
        return (self.parent.address, self.type_id) == (claim.parent, claim.type_id)


def mechanism_of(card: Function) -> str | None:
    """None while it shows no way to make a vGPU."""
    if card.mdev_types:
        return "mdev"
    for function in card.functions():
        if function.mdev_types:
            return "mdev_vf"
        if function.read(_CURRENT):
            return "vendor_vfio"
    return None


def parents_of(card: Function) -> list[Function]:
    return [card] if card.mdev_types else card.functions()


def on(parent: Function) -> list[Vgpu]:
    found = [
        Vgpu(parent, folder.removeprefix("nvidia-") if parent.is_virtual else folder, uuid)
        for folder in parent.mdev_types
        for uuid in parent.machine.entries(f"{parent.path}/mdev_supported_types/{folder}/devices")
    ]
    current = parent.read(_CURRENT) or "0"
    if parsing.number(current) is None:
        raise Unreadable(f"{parent.path}/{_CURRENT}", current)
    return found if current == "0" else [*found, Vgpu(parent, current, None)]


def on_card(card: Function) -> list[Vgpu]:
    return [vgpu for parent in parents_of(card) for vgpu in on(parent)]


def own_types(card: Function) -> list[VgpuType]:
    """The types of a card that is its own mdev parent, whoever makes it."""
    present = [vgpu.type_id for vgpu in on(card)]
    names = {
        folder: parsing.profile_name(card.read(f"mdev_supported_types/{folder}/name"))
        for folder in card.mdev_types
        if card.read(f"mdev_supported_types/{folder}/device_api").replace("_", "-") == pci.VFIO
    }
    uses = Counter(names.values())
    types = []
    for folder, name in names.items():
        about = card.read(f"mdev_supported_types/{folder}/description")
        most = re.search(r"max_instance=([0-9]{1,9})", about)
        memory = re.search(r"framebuffer=([0-9]{1,9})M", about)
        alone = all(other == folder for other in present)
        counted = _available(card, folder) + len(present) if alone else None
        types.append(
            VgpuType(
                id=folder,
                name=name if name and uses[name] == 1 else folder,
                vram_mib=int(memory[1]) if memory else None,
                seats=int(most[1]) if most else counted,
                per_desktop=1 if card.is_nvidia and name.endswith(("A", "B")) else None,
                display=parsing.has_graphics(name) if card.is_nvidia else "framebuffer" in about,
            )
        )
    return types


def can_create(parent: Function, type_id: str) -> bool:
    if parent.mdev_types:
        folder = _folder(parent, type_id)
        return folder in parent.mdev_types and _available(parent, folder) > 0
    return type_id in parsing.creatable_ids(parent.read("nvidia/creatable_vgpu_types"))


def create(parent: Function, claim: Claim) -> Vgpu:
    if parent.mdev_types:
        folder = f"{parent.path}/mdev_supported_types/{_folder(parent, claim.type_id)}"
        put(parent.machine, f"{folder}/create", claim.id)
    else:
        put(parent.machine, f"{parent.path}/{_CURRENT}", claim.type_id)
    for made in on(parent):
        if made.answers_to(claim):
            return made
    raise Failure(f"The driver took a {claim.profile} for {parent.address}, and did not make it.")


def remove(vgpu: Vgpu) -> None:
    machine = vgpu.parent.machine
    pci.require_closed(machine, vgpu.path)
    if vgpu.uuid:
        put(machine, f"{vgpu.path}/remove", "1")
    else:
        put(machine, f"{vgpu.path}/{_CURRENT}", "0")
    if any(other.uuid == vgpu.uuid for other in on(vgpu.parent)):
        raise Failure(f"The driver has not let go of the vGPU on {vgpu.parent.address}.")


def _folder(parent: Function, type_id: str) -> str:
    return f"nvidia-{type_id}" if parent.is_virtual else type_id


def _available(parent: Function, folder: str) -> int:
    name = f"mdev_supported_types/{folder}/available_instances"
    text = parent.read(name)
    count = parsing.number(text)
    if count is None:
        raise Unreadable(f"{parent.path}/{name}", text)
    return count
