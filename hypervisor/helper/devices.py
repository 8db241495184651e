"""The verbs that change a card's devices or modes. All are safe to repeat.

A failed creation is undone.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from hypervisor.helper import modes, monitors, passthrough, pci, sriov, vgpu, wedged
from hypervisor.helper.host_os import HostOS
from hypervisor.helper.nvidia import NvidiaTools
from hypervisor.helper.parsing import Instance
from hypervisor.helper.pci import PciFunction
from hypervisor.helper.protocol import (
    Card,
    CardSettings,
    CreateRequest,
    HelperError,
    InUse,
    NoRoom,
    OutOfTime,
    VgpuType,
    whole_profile,
)
from hypervisor.helper.state import Claim, HelperState
from hypervisor.helper.survey import Survey


def create(host: HostOS, request: CreateRequest) -> None:
    """Creates the device, unless it exists already. Raises `NoRoom` if the card cannot hold it."""
    survey = Survey(host)
    card, state = survey.find(request.card), survey.state
    if card.problem:
        raise HelperError(card.problem)
    state.save_cards()
    function = PciFunction(host, card.address)
    profile = "" if request.profile == whole_profile(card.model) else request.profile
    earlier = state.claims.get(request.id)
    if earlier and (earlier.card, earlier.profile) != (card.address, profile):
        raise HelperError(f"Device {request.id} exists with another card or profile.")
    present = {device.id for device in card.devices}
    if request.id in present and (earlier is None or earlier.finished):
        return None
    # A claim is left over if a call was killed midway, or if someone turned SR-IOV off and on,
    # which destroys the vGPUs. Such claims are undone, and then the card is read again.
    leftovers = [c for c in state.claims_on(card.address) if c.id not in present or c is earlier]
    for leftover in leftovers:
        _undo(function, state, leftover)
    if leftovers:
        return create(host, request)
    claim = Claim(request.id, request.site, card.address, profile, host.uptime())
    try:
        if profile:
            _create_vgpu(card, function, state, claim, request)
        else:
            _create_passthrough(card, function, state, claim)
    except OutOfTime:
        raise
    except HelperError:
        # If undoing fails too, the claim stays, and a later call undoes it.
        with suppress(HelperError):
            if claim.id in state.claims:
                _undo(function, state, claim)
        raise
    claim.finished = True
    return state.save_claim(claim)


def remove(host: HostOS, site: str, device_id: str) -> None:
    """Removes a device that the helper created for this site, unless it is gone already."""
    state = HelperState(host)
    if claim := _own_claim(state, site, device_id):
        _undo(PciFunction(host, claim.card), state, claim)
    elif device_id in host.entries(pci.MDEVS):
        raise HelperError(
            f"Device {device_id} was not made by the helper. If it is unused, remove it with "
            f"`mdevctl stop -u {device_id}`."
        )


def avoid_function(host: HostOS, site: str, device_id: str) -> None:
    """Marks the virtual function that carries this device as wedged, if there is one."""
    claim = _own_claim(HelperState(host), site, device_id)
    if claim and claim.parent and claim.parent != claim.card:
        wedged.add(host, claim.parent)


def restore_settings(host: HostOS, uid: str, settings: CardSettings) -> None:
    """Puts an empty card back into the modes that it had. Raises `NoRoom` if it is not empty."""
    survey = Survey(host)
    card = survey.find(uid)
    if card.problem:
        raise HelperError(card.problem)
    if card.devices:
        raise _occupied_error(card)
    modes.apply(card, PciFunction(host, card.address), settings)
    survey.state.remember_mig(uid, settings.mig)


def _own_claim(state: HelperState, site: str, device_id: str) -> Claim | None:
    claim = state.claims.get(device_id)
    if claim and claim.site != site:
        raise HelperError(f"Device {device_id} belongs to another site.")
    return claim


def _create_passthrough(
    card: Card, function: PciFunction, state: HelperState, claim: Claim
) -> None:
    if card.not_whole:
        raise HelperError(f"The card at {card.address} cannot be passed through. {card.not_whole}")
    if card.devices:
        raise _occupied_error(card)
    try:
        pci.require_not_open(function.host, function.path)
    except InUse as error:
        raise NoRoom(str(error)) from error
    if passthrough.is_held_by_drm(function):
        raise HelperError(
            f"The card at {card.address} was left alone: {passthrough.DRM_PROBLEM} "
            f"{passthrough.DRM_FIX}"
        )
    with monitors.paused(function.host):
        modes.for_passthrough(card, function)
        claim.drivers = {member.address: member.driver for member in function.iommu_group()}
        state.save_claim(claim)
        passthrough.bind_to_vfio(function)


def _create_vgpu(
    card: Card, function: PciFunction, state: HelperState, claim: Claim, request: CreateRequest
) -> None:
    kind = next((kind for kind in card.types if kind.name == request.profile), None)
    if kind is None:
        raise HelperError(f"The {card.model} at {card.address} has no profile {request.profile}.")
    if request.slot is not None and request.slot not in kind.starts:
        raise HelperError(f"A {kind.name} cannot start at slot {request.slot}.")
    tools = NvidiaTools(function.host, card.address)
    mig_backed = kind.instance_profile is not None
    if card.passed_through:
        raise NoRoom(f"The card at {card.address} is passed through, on {pci.VFIO}.")
    if not card.devices:
        modes.for_vgpu(card, function, kind, request)
        state.remember_mig(card.uid, mig_backed)
    elif bool(card.mig) != mig_backed or not vgpu.parents_of(function):
        raise _occupied_error(card)
    elif not mig_backed:
        mixed = bool(kind.starts) and tools.is_mixed()
        same_profile = all(device.profile == kind.name for device in card.devices)
        if mixed != (request.slot is not None) or not (mixed or same_profile):
            raise _occupied_error(card)
    claim.type_id, claim.instance_profile = kind.id, kind.instance_profile
    claim.slot = _free_slot(card, function, kind, request.slot)
    if kind.instance_profile is not None and claim.slot is not None:
        state.save_claim(claim)
        tools.create_instance(kind.instance_profile, claim.slot)
    made = _create_on_free_parent(function, state, claim, kind, request.avoid)
    if mig_backed:
        # The driver picks any free MIG instance of the right size, so check that it took ours.
        instance = _instance_of(function, claim)
        if instance is None or made.detail("gpu_instance_id") not in (None, instance.id):
            raise NoRoom(f"The driver put the vGPU on another MIG instance of {card.address}.")
    elif claim.slot is not None:
        vgpu.place(made, claim.slot)


def _occupied_error(card: Card) -> NoRoom:
    profiles = sorted({device.profile or "a passthrough" for device in card.devices})
    return NoRoom(f"The card at {card.address} is carrying {', '.join(profiles)}.")


def _free_slot(card: Card, function: PciFunction, kind: VgpuType, wanted: int | None) -> int | None:
    """Returns the slot for a new vGPU, or None if the mode has no slots. Raises `NoRoom`."""
    if wanted is None and kind.instance_profile is None:
        return None
    sizes = {other.name: other.size or 1 for other in card.types}
    spans = [(d.slot, sizes.get(d.profile, 1)) for d in card.devices if d.slot is not None]
    if card.mig and card.devices:
        spans = [(i.start, i.size) for i in NvidiaTools(function.host, card.address).instances()]
    elif card.devices:
        # The driver's own word counts too, since it also covers other people's vGPUs.
        for other in vgpu.on_card(function):
            start = other.detail("placement_id")
            if start is not None:
                size = next((t.size for t in card.types if t.id == other.type_id), None)
                spans.append((start, size or 1))
    taken = {slot for start, size in spans for slot in range(start, start + size)}
    for start in kind.starts if wanted is None else [wanted]:
        if taken.isdisjoint(range(start, start + (kind.size or 1))):
            return start
    raise NoRoom(f"The card at {card.address} has no free place for a {kind.name}.")


def _create_on_free_parent(
    card: PciFunction, state: HelperState, claim: Claim, kind: VgpuType, avoid: list[str]
) -> vgpu.Vgpu:
    """Creates the vGPU. A virtual function that refuses what the next one takes is wedged."""

    def create_on(parent: PciFunction) -> vgpu.Vgpu:
        claim.parent = state.last_used_function[card.address] = parent.address
        state.save_claim(claim)
        return vgpu.create(parent, claim)

    parents = _free_parents(card, state, kind, avoid)
    first = next(parents, None)
    if first is None:
        raise NoRoom(f"The card at {card.address} has no {kind.name} seat left.")
    try:
        return create_on(first)
    except HelperError:
        second = None if vgpu.on_function(first) else next(parents, None)
        if second is None:
            raise
    made = create_on(second)
    wedged.add(card.host, first.address)
    return made


def _free_parents(
    card: PciFunction, state: HelperState, kind: VgpuType, avoid: list[str]
) -> Iterator[PciFunction]:
    """Yields the PCI functions on which the vGPU can be created.

    Virtual functions are used in rotation, so that a broken one makes only few bookings fail.
    """
    parents = vgpu.parents_of(card)
    if not card.mdev_types:
        addresses = [parent.address for parent in parents]
        last = state.last_used_function.get(card.address, "")
        first = addresses.index(last) + 1 if last in addresses else 0
        excluded = wedged.addresses(card.host).union(avoid)
        parents = [
            parent
            for parent in parents[first:] + parents[:first]
            if parent.address not in excluded and not vgpu.on_function(parent)
        ]
        if parents:
            sriov.wait_for_any(card, parents)
    return (parent for parent in parents if vgpu.can_create(parent, kind.id))


def _instance_of(card: PciFunction, claim: Claim) -> Instance | None:
    """Returns the MIG instance at the claim's slot, if it exists."""
    tools = NvidiaTools(card.host, card.address)
    instances = tools.instances() if tools.gpu().mig else []
    place = (claim.instance_profile, claim.slot)
    return next((i for i in instances if (i.profile, i.start) == place), None)


def _undo(card: PciFunction, state: HelperState, claim: Claim) -> None:
    """Removes whatever exists of the claim's device, and then deletes the claim."""
    if claim.drivers:
        passthrough.restore_drivers(card, claim)
    if claim.parent:
        for each in vgpu.on_function(PciFunction(card.host, claim.parent)):
            if each.belongs_to(claim):
                vgpu.remove(each)
    if claim.instance_profile is not None and (instance := _instance_of(card, claim)):
        NvidiaTools(card.host, card.address).destroy_instance(instance.id)
    state.delete_claim(claim)
