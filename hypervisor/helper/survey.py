"""The `survey` verb, which lists the host's cards and the devices on them.

A card that cannot be read is listed with its problem, and does not affect the others.
"""

from __future__ import annotations

from functools import cached_property
from uuid import NAMESPACE_OID, uuid5

from hypervisor.helper import nvidia, pci, profiles, vgpu
from hypervisor.helper.host_os import HostOS
from hypervisor.helper.parsing import Gpu
from hypervisor.helper.pci import PciFunction
from hypervisor.helper.protocol import Card, CardDevice, HelperError, UnexpectedOutput
from hypervisor.helper.state import CachedCard, Claim, HelperState

_TYPES_CACHE_SECONDS = 3600


class Survey:
    """One reading of the host's cards. It updates the cache of cards, but does not save it."""

    def __init__(self, host: HostOS) -> None:
        self.host = host
        self.state = HelperState(host)

    def cards(self) -> list[Card]:
        return [self.describe(function) for function in pci.cards(self.host)]

    def find(self, uid: str) -> Card:
        for function in pci.cards(self.host):
            if self._identify(function)[0].uid == uid:
                return self.describe(function)
        raise HelperError(f"The host has no card {uid}.")

    def describe(self, function: PciFunction) -> Card:
        card, cached = self._identify(function)
        try:
            self._read(card, function, cached)
        except HelperError as error:
            card.problem = str(error)
        return card

    @cached_property
    def _gpu_listing(self) -> tuple[dict[str, Gpu], str]:
        return nvidia.list_gpus(self.host)

    def _gpu(self, function: PciFunction) -> Gpu | None:
        return self._gpu_listing[0].get(function.address) if function.driver == "nvidia" else None

    def _identify(self, function: PciFunction) -> tuple[Card, CachedCard | None]:
        """Returns the card with only its identity filled in, and its cache entry if it has one."""
        address, ids, cached_cards = function.address, function.ids, self.state.cards
        if gpu := self._gpu(function):
            for other in cached_cards.values():
                if other.address == address:
                    other.address = ""
            seen = cached_cards.setdefault(gpu.uuid, CachedCard(gpu.uuid, "", ids, "", None))
            seen.address, seen.model, seen.vram_mib = address, gpu.model, gpu.vram_mib
            seen.has_mig = gpu.mig is not None
        for cached in cached_cards.values():
            if (cached.address, cached.ids) == (address, ids):
                return Card(cached.uuid, address, ids, cached.model, cached.vram_mib), cached
        return Card(f"{address}-{ids}", address, ids, function.model()), None

    def _read(self, card: Card, function: PciFunction, cached: CachedCard | None) -> None:
        """Fills in the card's mechanism, profiles, mode and devices."""
        card.passed_through = function.driver == pci.VFIO
        card.not_whole = _why_not_whole(function)
        gpu, mechanism = self._gpu(function), vgpu.mechanism_of(function)
        claims = self.state.claims_on(card.address)
        if function.driver == "nvidia" and gpu is None:
            raise UnexpectedOutput("nvidia-smi", self._gpu_listing[1])
        if cached and cached.types and not (gpu or card.passed_through or claims):
            raise HelperError(f"NVIDIA's driver is not bound to the card at {card.address}.")
        if mechanism == "mdev":
            card.types = vgpu.direct_mdev_types(function)
        elif cached and gpu and function.max_virtual_functions and cached.mechanism != "mdev":
            hour = int(self.host.uptime() // _TYPES_CACHE_SECONDS)
            conditions = f"{gpu.driver} {gpu.mig} {mechanism} {hour}"
            if cached.read_in != conditions or not cached.types:
                cached.types, cached.read_in = (
                    profiles.read(function, gpu, cached.types),
                    conditions,
                )
        if cached:
            cached.mechanism = mechanism or cached.mechanism
            cached.types = card.types = card.types or cached.types
            card.mig = bool(gpu and gpu.mig) if cached.has_mig else None
        if card.types:
            card.mechanism = cached.mechanism if cached else "mdev"
        card.devices = self._devices(card, function, claims)

    def _devices(self, card: Card, function: PciFunction, claims: list[Claim]) -> list[CardDevice]:
        """Lists the card's devices, including vGPUs and MIG instances that others created."""
        if card.passed_through:
            group = function.iommu_group()
            ready = all(member.driver == pci.VFIO for member in group)
            addresses = [member.address for member in group]
            return [self._claimed_device(c, addresses) for c in claims if ready and not c.profile]
        names = {kind.id: kind.name for kind in card.types}
        instances = nvidia.NvidiaTools(self.host, card.address).instances() if card.mig else []
        unused = {instance.id: instance for instance in instances}
        found = []
        for each in vgpu.on_card(function):
            functions = [] if each.uuid else [each.parent.address]
            instance_id = each.detail("gpu_instance_id")
            instance = None if instance_id is None else unused.pop(instance_id, None)
            if claim := next((claim for claim in claims if each.belongs_to(claim)), None):
                found.append(self._claimed_device(claim, functions))
            else:
                device_id = each.uuid or _derived_id(each.parent.address)
                slot = instance.start if instance else None
                name = names.get(each.type_id, f"vGPU type {each.type_id}")
                found.append(CardDevice(device_id, name, slot, functions))
        claimed = {(claim.instance_profile, claim.slot) for claim in claims}
        backed = {kind.instance_profile: kind.name for kind in card.types}
        for instance in unused.values():
            if (instance.profile, instance.start) not in claimed:
                name = backed.get(instance.profile, f"MIG profile {instance.profile}")
                device_id = _derived_id(f"{card.address}/{instance.id}")
                found.append(CardDevice(device_id, name, instance.start))
        return found

    def _claimed_device(self, claim: Claim, functions: list[str]) -> CardDevice:
        age = self.host.uptime() - claim.made_at
        return CardDevice(claim.id, claim.profile, claim.slot, functions, claim.site, age)


def _derived_id(place: str) -> str:
    """Returns a stable id for someone else's device that has no UUID of its own."""
    return str(uuid5(NAMESPACE_OID, place))


def _why_not_whole(function: PciFunction) -> str | None:
    """Returns why the card cannot be passed through, or None if it can."""
    group = function.iommu_group()
    slot = function.address.rpartition(".")[0]
    if not group:
        return "It has no IOMMU group."
    if others := [m.address for m in group if m.address.rpartition(".")[0] != slot]:
        return f"Its IOMMU group also holds {', '.join(others)}."
    if function.read("boot_vga") == "1" and function.driver != pci.VFIO:
        return "It is the host's own display."
    if not function.read("class").startswith("0x03"):
        return "It is not a display controller."
    return None
