"""The steps that create and remove devices. They run one at a time on each card."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from uuid import uuid4

from sqlalchemy import select
from sqlalchemy.orm import joinedload

from bookables import clock
from bookables.core.i18n import N_
from bookables.core.lifecycle import HOLDING, BookingState
from bookables.db import db
from bookables.models.bookings import Booking
from bookables.models.devices import LIVE_STATES, DeviceState, GpuDevice
from bookables.models.hardware import Card
from bookables.models.tasks import TaskKind
from bookables.services.base import task_schedule
from bookables.services.bookings import seat_moves, transitions
from bookables.services.resources import out_of_service
from bookables.services.scheduler.steps.booking_start import too_late
from bookables.services.scheduler.steps.context import Step, StepGenerator, call_host
from bookables.services.scheduler.steps.results import Done, Skip, StepResult, Wait, wait
from bookables.services.storage import host_specs, storage_pools
from hypervisor import placement
from hypervisor.errors import CardFull, HostError, HostUnreachable, OutcomeUnknown
from hypervisor.interface import Host
from hypervisor.model import Device, Mode

WAITING_FOR_SEAT = N_("Waiting for the previous session to release the GPU.")
WAITING_FOR_CARD = N_("Waiting for its card, which something else is holding.")
# A device is quarantined after this many tries to remove it. With the delays between them, they
# take half a minute, which is far longer than QEMU needs to let go of a device.
RELEASE_TRIES = 5
# Each step at the end of a booking normally takes well under this when its seat is wanted, since
# the guest is then forced off.
NORMAL_END_STEP_TIME = timedelta(seconds=20)


def prepare(step: Step) -> StepGenerator[StepResult]:
    """Creates the booking's devices on one card.

    Each device's row is committed before the node is asked to create it, so that a crash leaves no
    device of which the database knows nothing.
    """
    booking, card = step.booking, step.task.card
    if card is None or not booking.is_open or card.id not in booking.card_ids:
        return Skip(N_("Not needed."))
    if clock.now() >= task_schedule.timeline_of(booking).shutdown:
        return too_late(booking)
    if booking.state is BookingState.CONFIRMED and transitions.predecessor(booking):
        return wait(5, N_("Takes over the GPU of the booking before it."))
    if waiting := _reserve_devices(booking, card):
        return waiting
    rows = [d for d in booking.kept_devices if d.card_id == card.id]
    to_create = [(d, host_specs.device_of(d)) for d in rows if d.state is DeviceState.CREATING]
    step.mark_begun()
    for row, device in to_create:
        try:
            yield from call_host(Host.create_device, device)
        except CardFull:
            if _is_blocked(card, booking):
                return wait(5, WAITING_FOR_CARD)
            raise
        if row.state is DeviceState.CREATING:
            row.state = DeviceState.READY
    task_schedule.recheck_desktop(booking.desktop_id)
    return Done()


def release(step: Step) -> StepGenerator[StepResult]:
    """Removes the devices that the booking has given up on one card.

    While the booking still needs the card, the task then waits for the booking's end. Removing the
    last device of a booking that is ending closes its session.
    """
    booking, card_id = step.booking, step.task.card_id
    rows = [d for d in booking.devices if d.card_id == card_id and d.state is DeviceState.RELEASING]
    for row, device in [(row, host_specs.device_of(row)) for row in rows]:
        step.mark_begun()
        try:
            yield from call_host(Host.remove_device, device)
        except HostError as error:
            unanswered = isinstance(error, HostUnreachable | OutcomeUnknown)
            if unanswered or step.task.failures + 1 < RELEASE_TRIES:
                raise
            out_of_service.quarantine(row, str(error))
        row.state = DeviceState.REMOVED
        task_schedule.recheck_card(row.card_id)
    detaching = task_schedule.pending_tasks_of(booking, TaskKind.DETACH)
    in_use = booking.is_open or any(d.card_id == card_id for d in booking.kept_devices)
    if booking.state in HOLDING and card_id in booking.card_ids and (in_use or detaching):
        later = max(task_schedule.timeline_of(booking).force_off, wait(5).until)
        step.task.due_at = max(step.task.due_at, task_schedule.timeline_of(booking).force_off)
        return Wait(later)
    if booking.state is BookingState.ACTIVE and booking.end_reason and not booking.live_devices:
        transitions.settle(booking)
    return Done()


def _is_blocked(card: Card, booking: Booking) -> bool:
    """Handles a node that reports a card as full, although our records show room on it.

    Returns whether the card is out of service. If the cause is unknown, the node is inspected.
    """
    if card.foreign_devices:
        out_of_service.block(card, booking)
    elif not card.obstacle:
        task_schedule.inspect_soon(card.node)
    return card.obstacle is not None


def _reserve_devices(booking: Booking, card: Card) -> Wait | None:
    """Adds the rows of the booking's devices on the card, or returns a `Wait` if it is full."""
    profile = booking.resource.profile
    slots = [seat.slot for seat in booking.seats if seat.card_id == card.id]
    missing, own = list(slots), []
    for device in [d for d in booking.kept_devices if d.card_id == card.id]:
        if device.slot in missing:
            missing.remove(device.slot)
            own.append(device)
        elif _is_unused(device):
            # The booking's seat has moved to another slot of the card, so this device is of no use.
            task_schedule.schedule_device_removal(booking, [device])
    others = [device for device in _devices_on(card) if device not in own]
    blocked = not _has_room(card, profile, slots, others)
    if blocked:
        # Devices that were created early for later bookings are removed to make room.
        unused = [d for d in others if _is_unused(d) and d.booking.starts_at > booking.starts_at]
        unused.sort(key=lambda device: device.booking.starts_at)
        if not _has_room(card, profile, slots, [d for d in others if d not in unused]):
            late = clock.now() >= booking.starts_at and booking.state is BookingState.CONFIRMED
            if late and not any(_is_ending_normally(device.booking) for device in others):
                seat_moves.relocate(booking, avoiding=_full_cards(booking))
            return wait(2, WAITING_FOR_SEAT)
        while not _has_room(card, profile, slots, others):
            others.remove(evicted := unused.pop())
            task_schedule.schedule_device_removal(evicted.booking, [evicted])
            task_schedule.schedule_start(evicted.booking)
    for slot in missing:
        device = GpuDevice(uuid=str(uuid4()), card=card, profile=profile, slot=slot)
        device.state = DeviceState.CREATING
        booking.devices.append(device)
    db.session.flush()
    return wait(1, WAITING_FOR_SEAT) if blocked else None


def _is_ending_normally(booking: Booking) -> bool:
    """Whether the booking is over, and its last steps are running without errors or delays.

    A booking that waits for such a seat does not search for another card. After an outage every
    seat changes hands at once, and all those searches would keep the write lock from the very steps
    that free the seats.
    """
    now = clock.now()
    if booking.ends_at > now:
        return False
    steps = task_schedule.pending_tasks_of(booking)
    return bool(steps) and not any(
        task.error or (task.began_at and now - task.began_at > NORMAL_END_STEP_TIME)
        for task in steps
    )


def _is_unused(device: GpuDevice) -> bool:
    """Whether the device was created for a booking that has not started."""
    not_attached = device.state in (DeviceState.CREATING, DeviceState.READY)
    return not_attached and device.booking.state is BookingState.CONFIRMED


def _devices_on(card: Card) -> Sequence[GpuDevice]:
    query = select(GpuDevice).where(GpuDevice.card_id == card.id, GpuDevice.state.in_(LIVE_STATES))
    return db.session.scalars(query.options(joinedload(GpuDevice.booking))).all()


def _has_room(
    card: Card, profile: str, slots: Sequence[int | None], others: Sequence[GpuDevice]
) -> bool:
    """Whether devices of the profile fit in these slots of the card, beside `others`."""
    if not others:
        return True
    info = host_specs.card_of(card)
    present = [host_specs.device_of(device) for device in others]
    try:
        for slot in slots:
            wanted = Device("", card.uid, profile, slot)
            present.append(replace(wanted, slot=placement.find_slot(info, wanted, present)))
    except HostError:
        return False
    return True


def _full_cards(booking: Booking) -> set[int]:
    """The booking's own cards, and the others on which its device could not be created now."""
    profile, full = booking.resource.profile, set(booking.card_ids)
    for node in storage_pools.nodes_with_disk_access(booking.desktop):
        for card in node.cards:
            row = next((row for row in card.profiles if row.profile == profile), None)
            mixes = row and card.chosen_mode == Mode.MEMORY_SLICING
            slots: Sequence[int | None] = row.starts if row and mixes else ()
            others = _devices_on(card)
            if not any(_has_room(card, profile, [slot], others) for slot in slots or [None]):
                full.add(card.id)
    return full
