"""Creating and removing devices. These steps run one at a time on each card."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from uuid import uuid4

from sqlalchemy import select
from sqlalchemy.orm import joinedload

from bookables import clock
from bookables.core.lifecycle import HOLDING, BookingState
from bookables.db import db
from bookables.models.bookings import Booking
from bookables.models.devices import LIVE, DeviceState, GpuDevice
from bookables.models.hardware import Card
from bookables.models.tasks import TaskKind
from bookables.services.base import task_schedule
from bookables.services.bookings import transitions
from bookables.services.resources import out_of_service
from bookables.services.scheduler.steps.context import Step, Work, on_host
from bookables.services.scheduler.steps.results import Done, Skip, StepResult, Wait, wait
from bookables.services.storage import host_specs, storage_pools
from hypervisor import seating
from hypervisor.errors import CardFull, HostError, HostUnreachable, OutcomeUnknown
from hypervisor.interface import Host
from hypervisor.model import Device, Mode

WAITING_FOR_SEAT = "Waiting for the previous session to release the GPU."
WAITING_FOR_CARD = "Waiting for its card, which something else is holding."
# With the back-off between them these take half a minute, far longer than QEMU takes to let go.
RELEASE_TRIES = 5
# A guest whose seat is wanted is forced off well within this.
USUAL_CLOSING = timedelta(seconds=20)


def prepare(step: Step) -> Work[StepResult]:
    booking, card = step.booking, step.task.card
    if card is None or not booking.is_open or card.id not in booking.card_ids:
        return Skip("Not needed.")
    if clock.now() >= task_schedule.times_of(booking).shutdown:
        return Skip("Too late to start.")
    if booking.state is BookingState.CONFIRMED and transitions.predecessor(booking):
        return wait(5, "Takes over the GPU of the booking before it.")
    if obstacle := _reserve(booking, card):
        return obstacle
    rows = [d for d in booking.kept_devices if d.card_id == card.id]
    to_create = [(d, host_specs.device_of(d)) for d in rows if d.state is DeviceState.CREATING]
    step.begin()
    for row, device in to_create:
        try:
            yield from on_host(Host.create_device, device)
        except CardFull:
            if _is_blocked(card, booking):
                return wait(5, WAITING_FOR_CARD)
            raise
        if row.state is DeviceState.CREATING:
            row.state = DeviceState.READY
    task_schedule.nudge_desktop(booking.desktop_id)
    return Done()


def release(step: Step) -> Work[StepResult]:
    booking, card_id = step.booking, step.task.card_id
    rows = [d for d in booking.devices if d.card_id == card_id and d.state is DeviceState.RELEASING]
    for row, device in [(row, host_specs.device_of(row)) for row in rows]:
        step.begin()
        try:
            yield from on_host(Host.remove_device, device)
        except HostError as error:
            unanswered = isinstance(error, HostUnreachable | OutcomeUnknown)
            if unanswered or step.task.failures + 1 < RELEASE_TRIES:
                raise
            out_of_service.quarantine(row, str(error))
        row.state = DeviceState.REMOVED
        task_schedule.nudge_card(row.card_id)
    detaching = task_schedule.steps_left(booking, TaskKind.DETACH)
    in_use = booking.is_open or any(d.card_id == card_id for d in booking.kept_devices)
    if booking.state in HOLDING and card_id in booking.card_ids and (in_use or detaching):
        later = max(task_schedule.times_of(booking).force_off, wait(5).until)
        step.task.due_at = max(step.task.due_at, task_schedule.times_of(booking).force_off)
        return Wait(later)
    if booking.state is BookingState.ACTIVE and booking.end_reason and not booking.live_devices:
        transitions.settle(booking)
    return Done()


def _is_blocked(card: Card, booking: Booking) -> bool:
    """The host found no room where we did."""
    if card.foreign_devices:
        out_of_service.block(card, booking)
    elif not card.obstacle:
        task_schedule.inspect_soon(card.node)
    return card.obstacle is not None


def _reserve(booking: Booking, card: Card) -> Wait | None:
    """Records the booking's devices on the card, or says what is in the way."""
    profile = booking.resource.profile
    slots = [seat.slot for seat in booking.seats if seat.card_id == card.id]
    missing, own = list(slots), []
    for device in [d for d in booking.kept_devices if d.card_id == card.id]:
        if device.slot in missing:
            missing.remove(device.slot)
            own.append(device)
        elif _is_idle(device):
            # Its seat has moved within the card.
            task_schedule.retire(booking, [device])
    others = [device for device in _devices_on(card) if device not in own]
    blocked = not _has_room(card, profile, slots, others)
    if blocked:
        # Devices made ahead of time for later bookings give way.
        idle = [d for d in others if _is_idle(d) and d.booking.starts_at > booking.starts_at]
        idle.sort(key=lambda device: device.booking.starts_at)
        if not _has_room(card, profile, slots, [d for d in others if d not in idle]):
            late = clock.now() >= booking.starts_at and booking.state is BookingState.CONFIRMED
            if late and not any(_is_leaving(device.booking) for device in others):
                transitions.relocate(booking, avoiding=_full_cards(booking))
            return wait(2, WAITING_FOR_SEAT)
        while not _has_room(card, profile, slots, others):
            others.remove(evicted := idle.pop())
            task_schedule.retire(evicted.booking, [evicted])
            task_schedule.plan_opening(evicted.booking)
    for slot in missing:
        device = GpuDevice(uuid=str(uuid4()), card=card, profile=profile, slot=slot)
        device.state = DeviceState.CREATING
        booking.devices.append(device)
    db.session.flush()
    return wait(1, WAITING_FOR_SEAT) if blocked else None


def _is_leaving(booking: Booking) -> bool:
    """Whether it is over and closing as it should.

    After an outage every seat changes hands at once, and a search for another card by each
    newcomer would keep the write lock from the very steps that they wait for.
    """
    now = clock.now()
    if booking.ends_at > now:
        return False
    steps = task_schedule.steps_left(booking)
    return bool(steps) and not any(
        task.error or (task.began_at and now - task.began_at > USUAL_CLOSING) for task in steps
    )


def _is_idle(device: GpuDevice) -> bool:
    unused = device.state in (DeviceState.CREATING, DeviceState.READY)
    return unused and device.booking.state is BookingState.CONFIRMED


def _devices_on(card: Card) -> Sequence[GpuDevice]:
    query = select(GpuDevice).where(GpuDevice.card_id == card.id, GpuDevice.state.in_(LIVE))
    return db.session.scalars(query.options(joinedload(GpuDevice.booking))).all()


def _has_room(
    card: Card, profile: str, slots: Sequence[int | None], others: Sequence[GpuDevice]
) -> bool:
    if not others:
        return True
    info = host_specs.card_of(card)
    present = [host_specs.device_of(device) for device in others]
    try:
        for slot in slots:
            wanted = Device("", card.uid, profile, slot)
            present.append(replace(wanted, slot=seating.place(info, wanted, present)))
    except HostError:
        return False
    return True


def _full_cards(booking: Booking) -> set[int]:
    """The cards on which a seat of the booking could not be made just now."""
    profile, full = booking.resource.profile, set(booking.card_ids)
    for node in storage_pools.nodes_reaching(booking.desktop):
        for card in node.cards:
            row = next((row for row in card.profiles if row.profile == profile), None)
            mixes = row and card.chosen_mode == Mode.MEMORY_SLICING
            slots: Sequence[int | None] = row.starts if row and mixes else ()
            others = _devices_on(card)
            if not any(_has_room(card, profile, [slot], others) for slot in slots or [None]):
                full.add(card.id)
    return full
