"""Finds the host's cards, and what is on them. One unreadable card spoils no other."""

from __future__ import annotations

from functools import cached_property
from uuid import NAMESPACE_OID, uuid5

from hypervisor.helper import nvidia, pci, profiles, vgpu
from hypervisor.helper.machine import Machine
from hypervisor.helper.memory import Claim, KnownCard, Memory
from hypervisor.helper.parsing import Gpu
from hypervisor.helper.pci import Function
from hypervisor.helper.wire import Card, Failure, Placed, Unreadable

_TYPES_LAST_SECONDS = 3600


class Survey:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.memory = Memory(machine)

    def cards(self) -> list[Card]:
        return [self.describe(function) for function in pci.cards(self.machine)]

    def find(self, uid: str) -> Card:
        for function in pci.cards(self.machine):
            if self._identify(function)[0].uid == uid:
                return self.describe(function)
        raise Failure(f"The host has no card {uid}.")

    def describe(self, function: Function) -> Card:
        card, known = self._identify(function)
        try:
            self._read(card, function, known)
        except Failure as error:
            card.problem = str(error)
        return card

    @cached_property
    def _listing(self) -> tuple[dict[str, Gpu], str]:
        return nvidia.list_gpus(self.machine)

    def _gpu(self, function: Function) -> Gpu | None:
        return self._listing[0].get(function.address) if function.driver == "nvidia" else None

    def _identify(self, function: Function) -> tuple[Card, KnownCard | None]:
        address, ids, remembered = function.address, function.ids, self.memory.cards
        if gpu := self._gpu(function):
            for other in remembered.values():
                if other.address == address:
                    other.address = ""
            seen = remembered.setdefault(gpu.uuid, KnownCard(gpu.uuid, "", ids, "", None))
            seen.address, seen.model, seen.vram_mib = address, gpu.model, gpu.vram_mib
            seen.has_mig = gpu.mig is not None
        for known in remembered.values():
            if (known.address, known.ids) == (address, ids):
                return Card(known.uuid, address, ids, known.model, known.vram_mib), known
        return Card(f"{address}-{ids}", address, ids, function.model()), None

    def _read(self, card: Card, function: Function, known: KnownCard | None) -> None:
        card.passed_through = function.driver == pci.VFIO
        card.not_whole = _why_not_whole(function)
        gpu, mechanism = self._gpu(function), vgpu.mechanism_of(function)
        claims = self.memory.claims_on(card.address)
        if function.driver == "nvidia" and gpu is None:
            raise Unreadable("nvidia-smi", self._listing[1])
        if known and known.types and not (gpu or card.passed_through or claims):
            raise Failure(f"NVIDIA's driver is not bound to the card at {card.address}.")
        if mechanism == "mdev":
            card.types = vgpu.own_types(function)
        elif known and gpu and function.most_functions and known.mechanism != "mdev":
            hour = int(self.machine.uptime() // _TYPES_LAST_SECONDS)
            state = f"{gpu.driver} {gpu.mig} {mechanism} {hour}"
            if known.read_in != state or not known.types:
                known.types, known.read_in = profiles.read(function, gpu, known.types), state
        if known:
            known.mechanism = mechanism or known.mechanism
            known.types = card.types = card.types or known.types
            card.mig = bool(gpu and gpu.mig) if known.has_mig else None
        if card.types:
            card.mechanism = known.mechanism if known else "mdev"
        card.devices = self._devices(card, function, claims)

    def _devices(self, card: Card, function: Function, claims: list[Claim]) -> list[Placed]:
        if card.passed_through:
            group = function.group()
            ready = all(member.driver == pci.VFIO for member in group)
            addresses = [member.address for member in group]
            return [self._ours(c, addresses) for c in claims if ready and not c.profile]
        names = {kind.id: kind.name for kind in card.types}
        instances = nvidia.Tools(self.machine, card.address).instances() if card.mig else []
        unused = {instance.id: instance for instance in instances}
        found = []
        for each in vgpu.on_card(function):
            functions = [] if each.uuid else [each.parent.address]
            instance_id = each.detail("gpu_instance_id")
            instance = None if instance_id is None else unused.pop(instance_id, None)
            if claim := next((claim for claim in claims if each.answers_to(claim)), None):
                found.append(self._ours(claim, functions))
            else:
                device_id = each.uuid or _made_up_id(each.parent.address)
                slot = instance.start if instance else None
                name = names.get(each.type_id, f"vGPU type {each.type_id}")
                found.append(Placed(device_id, name, slot, functions))
        claimed = {(claim.instance_profile, claim.slot) for claim in claims}
        backed = {kind.instance_profile: kind.name for kind in card.types}
        for instance in unused.values():
            if (instance.profile, instance.start) not in claimed:
                name = backed.get(instance.profile, f"MIG profile {instance.profile}")
                device_id = _made_up_id(f"{card.address}/{instance.id}")
                found.append(Placed(device_id, name, instance.start))
        return found

    def _ours(self, claim: Claim, functions: list[str]) -> Placed:
        age = self.machine.uptime() - claim.made_at
        return Placed(claim.id, claim.profile, claim.slot, functions, claim.site, age)


def _made_up_id(place: str) -> str:
    return str(uuid5(NAMESPACE_OID, place))


def _why_not_whole(function: Function) -> str | None:
    group = function.group()
    slot = function.address.rpartition(".")[0]
    if not group:
        return "It has no IOMMU group."
    if strangers := [m.address for m in group if m.address.rpartition(".")[0] != slot]:
        return f"Its IOMMU group also holds {', '.join(strangers)}."
    if function.read("boot_vga") == "1" and function.driver != pci.VFIO:
        return "It is the host's own display."
    if not function.read("class").startswith("0x03"):
        return "It is not a display controller."
    return None
