"""The recurring step that reads a node's load and health, from its exporter or its host helper."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from sqlalchemy import bindparam, select

from bookables import clock
from bookables.core.i18n import N_
from bookables.db import db, fetch_rows, require_writing
from bookables.models.bookings import Booking
from bookables.models.hardware import Node
from bookables.models.tasks import Task, TaskKind, TaskState
from bookables.services.base.site import get_site
from bookables.services.hardware.allocation import Allocation, allocations_on
from bookables.services.monitoring import guest_drivers, sampling
from bookables.services.resources import card_health
from bookables.services.scheduler.steps import poll_times
from bookables.services.scheduler.steps.context import Step, StepGenerator, call_host, outside_lock
from bookables.services.scheduler.steps.results import StepResult, Wait
from hypervisor.errors import HostError
from hypervisor.exporter import read_exporter
from hypervisor.helper.protocol import CardHealth, GuestHealth
from hypervisor.interface import Host
from hypervisor.simulated.load import simulated_percent

_MEASURING = select(Task.id).filter_by(
    state=TaskState.PENDING, kind=TaskKind.MEASURE, node_id=bindparam("id")
)


def ensure_scheduled(node: Node) -> None:
    """Adds the measuring task of a node that has cards, unless it has one already."""
    require_writing()
    if node.cards and not fetch_rows(_MEASURING, id=node.id):
        now = clock.now()
        db.session.add(Task(kind=TaskKind.MEASURE, node_id=node.id, due_at=now, run_at=now))


def measure(step: Step) -> StepGenerator[StepResult]:
    node = step.task.node
    assert node is not None
    held = card_health.cards_with_our_devices(node)
    try:
        readings, problem = (yield from _read(node, has_sessions=bool(held))), None
    except HostError as error:
        readings, problem = (), str(error)
    allocations = [a for a in allocations_on(node.cards) if a.card.present and not a.card.removed]
    if get_site().is_demo and not node.exporter:
        readings = [*readings, *(_simulated_reading(a) for a in allocations if a.card.simulated)]
    by_uid = {reading.uid: reading for reading in readings}
    # A card whose UUID is unknown can be matched only by its PCI address.
    by_address = {reading.address: reading for reading in readings}
    matched = {
        card: reading
        for card in (allocation.card for allocation in allocations)
        if (reading := by_uid.get(card.uid))
        or (not card.uid.startswith("GPU-") and (reading := by_address.get(card.address)))
    }
    if readings and not matched:
        problem = N_("The readings are of other cards than this node's.")
    node.telemetry_error = problem or next((r.problem for r in readings if r.problem), None)
    sampling.record(allocations, matched)
    card_health.record_health(node, matched, held)
    for booking in guest_drivers.record(allocations, matched):
        yield from _avoid_functions(booking)
    return Wait(poll_times.next_poll(node, sampling.INTERVAL), node.telemetry_error)


def _read(node: Node, *, has_sessions: bool) -> StepGenerator[Sequence[CardHealth]]:
    if not (url := node.exporter):
        return (yield from call_host(Host.health)) if node.has_helper else ()
    readings = yield from outside_lock(lambda _: read_exporter(url))
    guests = {}
    if has_sessions and node.has_helper:
        # An exporter knows nothing of single guests. Its readings count even if the helper fails.
        with suppress(HostError):
            guests = {card.uid: card.guests for card in (yield from call_host(Host.health))}
    return [replace(reading, guests=guests.get(reading.uid, [])) for reading in readings]


def _avoid_functions(booking: Booking) -> StepGenerator[None]:
    """Tells the node to keep the session's virtual functions out of later use."""
    session = booking.session
    on_functions = [d.uuid for d in booking.live_devices if d.card.mechanism != "mdev"]
    # If the node fails, or its helper is too old, this is tried again after the next reading.
    with suppress(HostError):
        for device_id in on_functions:
            yield from call_host(Host.avoid_function, device_id)
        if session and on_functions:
            session.functions_avoided = True


def _simulated_reading(allocation: Allocation) -> CardHealth:
    """Invents a reading for one of the demo's simulated cards, which have no real load."""
    guests, now = [], clock.now().timestamp()
    for tenant in allocation.tenants:
        desktop = tenant.booking.desktop
        share = 0 if desktop.power.is_off else simulated_percent(desktop.name, now) / 100
        memory = round(tenant.vram_mib * (0.1 + share / 2))
        guests.append(GuestHealth(desktop.uuid, round(share * tenant.percent), memory, *[None] * 3))
    load = sum(guest.utilisation_percent or 0 for guest in guests)
    return CardHealth(
        allocation.card.uid,
        allocation.card.address,
        utilisation_percent=load,
        memory_used_mib=sum(guest.memory_used_mib or 0 for guest in guests),
        guests=guests,
    )
