"""Makes and removes devices. A call that fails undoes itself, and any call can be repeated."""

from __future__ import annotations

from contextlib import suppress

from hypervisor.helper import modes, passthrough, pci, vgpu
from hypervisor.helper.machine import Machine, put
from hypervisor.helper.memory import Claim, Memory
from hypervisor.helper.nvidia import Tools
from hypervisor.helper.parsing import Instance
from hypervisor.helper.pci import Function
from hypervisor.helper.survey import Survey
from hypervisor.helper.wire import (
    Card,
    Failure,
    InUse,
    NoRoom,
    Order,
    OutOfTime,
    VgpuType,
    whole_profile,
)


def create(machine: Machine, order: Order) -> None:
    survey = Survey(machine)
    card, memory = survey.find(order.card), survey.memory
    if card.problem:
        raise Failure(card.problem)
    memory.save_cards()
    function = Function(machine, card.address)
    profile = "" if order.profile == whole_profile(card.model) else order.profile
    earlier = memory.claims.get(order.id)
    if earlier and (earlier.card, earlier.profile) != (card.address, profile):
        raise Failure(f"Device {order.id} exists with another card or profile.")
    present = {device.id for device in card.devices}
    if order.id in present and (earlier is None or earlier.finished):
        return None
    # Left by a call that was killed, or by someone who turned SR-IOV off and on.
    leftovers = [c for c in memory.claims_on(card.address) if c.id not in present or c is earlier]
    for leftover in leftovers:
        _undo(function, memory, leftover)
    if leftovers:
        return create(machine, order)
    claim = Claim(order.id, order.site, card.address, profile, machine.uptime())
    try:
        if profile:
            _make_vgpu(card, function, memory, claim, order)
        else:
            _make_whole(card, function, memory, claim)
    except OutOfTime:
        raise
    except Failure:
        # If this fails too the claim stays, and the next call finishes the job.
        with suppress(Failure):
            if claim.id in memory.claims:
                _undo(function, memory, claim)
        raise
    claim.finished = True
    return memory.keep(claim)


def remove(machine: Machine, site: str, device_id: str) -> None:
    memory = Memory(machine)
    if claim := memory.claims.get(device_id):
        if claim.site != site:
            raise Failure(f"Device {device_id} belongs to another site.")
        _undo(Function(machine, claim.card), memory, claim)
    elif device_id in machine.entries(pci.MDEVS):
        raise Failure(
            f"Device {device_id} was not made by the helper. If it is unused, remove it with "
            f"`mdevctl stop -u {device_id}`."
        )


def _make_whole(card: Card, function: Function, memory: Memory, claim: Claim) -> None:
    if card.not_whole:
        raise Failure(f"The card at {card.address} cannot be passed through. {card.not_whole}")
    if card.devices:
        raise _carrying(card)
    try:
        pci.require_closed(function.machine, function.path)
    except InUse as error:
        raise NoRoom(str(error)) from error
    modes.for_passthrough(card, function)
    claim.drivers = {member.address: member.driver for member in function.group()}
    memory.keep(claim)
    passthrough.take(function)


def _make_vgpu(card: Card, function: Function, memory: Memory, claim: Claim, order: Order) -> None:
    kind = next((kind for kind in card.types if kind.name == order.profile), None)
    if kind is None:
        raise Failure(f"The {card.model} at {card.address} has no profile {order.profile}.")
    if order.slot is not None and order.slot not in kind.starts:
        raise Failure(f"A {kind.name} cannot start at slot {order.slot}.")
    tools = Tools(function.machine, card.address)
    backed = kind.instance_profile is not None
    if card.passed_through:
        raise NoRoom(f"The card at {card.address} is passed through, on {pci.VFIO}.")
    if not card.devices:
        modes.for_vgpu(card, function, kind, order)
    elif bool(card.mig) != backed or not vgpu.parents_of(function):
        raise _carrying(card)
    elif not backed:
        mixed = bool(kind.starts) and tools.is_mixed()
        alike = all(device.profile == kind.name for device in card.devices)
        if mixed != (order.slot is not None) or not (mixed or alike):
            raise _carrying(card)
    claim.type_id, claim.instance_profile = kind.id, kind.instance_profile
    claim.slot = _free_slot(card, function, kind, order.slot)
    if kind.instance_profile is not None and claim.slot is not None:
        memory.keep(claim)
        tools.create_instance(kind.instance_profile, claim.slot)
    parent = _free_parent(function, memory, kind, order)
    claim.parent = memory.last[card.address] = parent.address
    memory.keep(claim)
    made = vgpu.create(parent, claim)
    if backed:
        # The driver chooses among the instances that fit.
        instance = _instance_of(function, claim)
        if instance is None or made.detail("gpu_instance_id") not in (None, instance.id):
            raise NoRoom(f"The driver put the vGPU on another MIG instance of {card.address}.")
    elif claim.slot is not None:
        put(function.machine, f"{made.path}/nvidia/vgpu_params", f"vgpu-placement-id={claim.slot}")


def _carrying(card: Card) -> NoRoom:
    profiles = sorted({device.profile or "a passthrough" for device in card.devices})
    return NoRoom(f"The card at {card.address} is carrying {', '.join(profiles)}.")


def _free_slot(card: Card, function: Function, kind: VgpuType, wanted: int | None) -> int | None:
    if wanted is None and kind.instance_profile is None:
        return None
    sizes = {other.name: other.size or 1 for other in card.types}
    spans = [(d.slot, sizes.get(d.profile, 1)) for d in card.devices if d.slot is not None]
    if card.mig and card.devices:
        spans = [(i.start, i.size) for i in Tools(function.machine, card.address).instances()]
    elif card.devices:
        ours = {
            device.functions[0] if device.functions else device.id
            for device in card.devices
            if device.site
        }
        for other in vgpu.on_card(function):
            start = other.detail("placement_id")
            if start is not None and (other.uuid or other.parent.address) not in ours:
                size = next((t.size for t in card.types if t.id == other.type_id), None)
                spans.append((start, size or 1))
    taken = {slot for start, size in spans for slot in range(start, start + size)}
    for start in kind.starts if wanted is None else [wanted]:
        if taken.isdisjoint(range(start, start + (kind.size or 1))):
            return start
    raise NoRoom(f"The card at {card.address} has no free place for a {kind.name}.")


def _free_parent(card: Function, memory: Memory, kind: VgpuType, order: Order) -> Function:
    """Takes the virtual functions in turn, so that one that is wedged fails few bookings."""
    parents = vgpu.parents_of(card)
    addresses = [parent.address for parent in parents]
    last = memory.last.get(card.address, "")
    turn = addresses.index(last) + 1 if last in addresses else 0
    for parent in parents[turn:] + parents[:turn]:
        spoken_for = parent.is_virtual and parent.address in order.avoid
        if not spoken_for and vgpu.can_create(parent, kind.id):
            return parent
    raise NoRoom(f"The card at {card.address} has no {kind.name} seat left.")


def _instance_of(card: Function, claim: Claim) -> Instance | None:
    tools = Tools(card.machine, card.address)
    instances = tools.instances() if tools.gpu().mig else []
    place = (claim.instance_profile, claim.slot)
    return next((i for i in instances if (i.profile, i.start) == place), None)


def _undo(card: Function, memory: Memory, claim: Claim) -> None:
    if claim.drivers:
        passthrough.give_back(card, claim)
    if claim.parent:
        for each in vgpu.on(Function(card.machine, claim.parent)):
            if each.answers_to(claim):
                vgpu.remove(each)
    if claim.instance_profile is not None and (instance := _instance_of(card, claim)):
        Tools(card.machine, card.address).destroy_instance(instance.id)
    memory.drop(claim)
