"""Changes a desktop's usual GPU, memory, vCPUs and disks, and checks its bookings again."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import select

from bookables import clock
from bookables.core.i18n import _, format_number
from bookables.core.ledger import ALWAYS
from bookables.core.lifecycle import HOLDING, BookingState
from bookables.core.messages import Message
from bookables.core.placement import Arrangement
from bookables.core.spans import Load, Span, peak
from bookables.core.text import number_problem
from bookables.db import fetch_all, require_writing, writing
from bookables.errors import Conflict, Forbidden, Invalid, raise_if_invalid
from bookables.models.bookings import Booking
from bookables.models.desktops import Desktop
from bookables.models.hardware import Resource
from bookables.models.people import User
from bookables.models.tasks import TaskKind
from bookables.services.base import events, task_schedule
from bookables.services.bookings import seat_moves, transitions, waiting_list
from bookables.services.bookings.impact import Effect, ImpactKind, effects
from bookables.services.capacity import snapshot
from bookables.services.desktops import cpu_sessions, desktop_limits, desktop_options, desktops
from bookables.services.hardware import catalog
from bookables.services.storage import disk_operations, storage_pools, templates

SIZES = ("memory_mib", "vcpus", "disk_gib", "data_gib")
# Nothing books processors, so only an admin can give a desktop more than this, or its template's.
MOST_VCPUS = 32
_RANGES = {
    "memory_mib": templates.MEMORY_MIB,
    "vcpus": templates.VCPUS,
    "disk_gib": (0, templates.DISK_GIB[1]),
    "data_gib": (0, templates.DISK_GIB[1]),
}


@dataclass
class Outcome:
    """What a change does to bookings, and what else to know before saving it."""

    effects: list[Effect] = field(default_factory=list)
    notes: list[Message] = field(default_factory=list)


def sizes_of(desktop: Desktop) -> dict[str, int]:
    return {key: getattr(desktop, key) for key in SIZES} | {"disk_gib": desktop.system_disk_gib}


def change(
    actor: User, desktop_id: int, values: Mapping[str, Any], *, dry_run: bool = False
) -> Outcome:
    """Sets any of `profile`, `SIZES` and the desktop's options, all or nothing.

    Its bookings keep the GPU with which they were made.
    """
    with writing(dry_run=dry_run):
        options = {key: value for key, value in values.items() if key not in (*SIZES, "profile")}
        desktop = desktop_options.change(actor, desktop_id, options)
        before = sizes_of(desktop)
        sizes = {key: values[key] for key in SIZES if values.get(key, before[key]) != before[key]}
        profile = values.get("profile", desktop.resource.profile)
        if not sizes and profile == desktop.resource.profile:
            return Outcome()
        if desktop.course_id and not actor.is_admin:
            raise Forbidden(_("A class's desktops are changed by its teacher, all together."))
        check_sizes(actor, sizes, before)
        if not actor.is_admin:
            more = {key: sizes.get(key, before[key]) - before[key] for key in SIZES}
            disk_gib = more["disk_gib"] + more["data_gib"]
            desktop_limits.check(desktop.owner, memory_mib=more["memory_mib"], disk_gib=disk_gib)
        resource = desktop.resource
        if profile != resource.profile:
            resource = open_resource(actor if actor.is_admin else desktop.owner, profile)
        outcome = Outcome()
        kept = [b for b in desktops.open_bookings(desktop) if b.resource is desktop.resource]
        if kept and resource is not desktop.resource:
            name = desktop.resource.name
            outcome.notes.append(Message("desktop.bookings_keep_gpu", count=len(kept), gpu=name))
        assign(actor, desktop, resource, sizes)
        if "memory_mib" in sizes:
            outcome.effects = book_new_memory([desktop])
        return outcome


def open_resource(person: User, profile: str) -> Resource:
    for offer in catalog.offers_for(person):
        if offer.resource.profile == profile:
            return offer.resource
    raise Invalid({"profile": _("No profile of that name is open to you.")})


def check_sizes(actor: User, sizes: Mapping[str, int], before: Mapping[str, int]) -> None:
    problems = {key: number_problem(value, *_RANGES[key]) for key, value in sizes.items()}
    for key in sizes.keys() & {"disk_gib", "data_gib"}:
        if sizes[key] < before[key]:
            problems[key] = _(
                "A disk can only grow, and this one has %(size)s GiB.", size=before[key]
            )
    most = max(MOST_VCPUS, before["vcpus"])
    if sizes.get("vcpus", 0) > most and not actor.is_admin:
        problems["vcpus"] = _("Only an admin can give a desktop more than %(most)s.", most=most)
    raise_if_invalid(problems)


def assign(actor: User, desktop: Desktop, resource: Resource, sizes: Mapping[str, int]) -> None:
    """Stores checked values, and has the node apply them. Call `book_new_memory` afterwards."""
    require_writing()
    if sizes and desktop.template is None:
        raise Invalid({next(iter(sizes)): _("An adopted domain is resized in libvirt.")})
    if sizes:
        disk_operations.require_none(desktop)
    changes = events.assign(desktop, sizes)
    if changes:
        task_schedule.request_desktop_action(desktop, TaskKind.RESIZE_DESKTOP)
    if resource is not desktop.resource:
        desktops.check_gpu(desktop, resource)
        changes["profile"] = [desktop.resource.profile, resource.profile]
        desktop.resource = resource
    if changes:
        changed = Message("desktop_event.changed", desktop=desktop.name)
        events.log(actor, changed, changes=changes, about=desktop.owner)


def book_new_memory(changed: Sequence[Desktop]) -> list[Effect]:
    """Books each desktop's present memory for its bookings, at nobody else's expense.

    A booking for which there is no room moves to another node, or else is displaced.
    """
    require_writing()
    now, nodes = clock.now(), storage_pools.nodes_with_disk_access(*changed)
    ledger = snapshot.load_ledger(nodes, Span(now, ALWAYS.end))
    _require_large_enough_node(changed, ledger.memory)
    loads: dict[int, list[Load]] = defaultdict(list)
    for hold in ledger.holds:
        loads[hold.node_id].append((hold.span, hold.memory_mib))
    held = select(Booking).where(
        Booking.desktop_id.in_([desktop.id for desktop in changed]),
        Booking.state.in_(HOLDING),
        Booking.ends_at > now,
    )
    short, running_through = [], set[Booking | None]()
    for booking in fetch_all(held.order_by(Booking.starts_at, Booking.id)):
        span, node_id = Span(max(booking.starts_at, now), booking.ends_at), booking.node_id
        more = booking.desktop.memory_mib - booking.memory_mib
        # A guest has its old memory until it next starts.
        if booking.state is BookingState.ACTIVE or booking in running_through:
            running_through.add(transitions.successor(booking))
            more = max(more, 0)
        budget = ledger.memory.get(node_id)
        if more > 0 and budget is not None and peak(loads[node_id], span) + more > budget:
            short.append(booking)
        else:
            loads[node_id].append((span, more))
            booking.memory_mib += more
    for desktop in changed:
        if session := cpu_sessions.of(desktop):
            session.memory_mib = max(session.memory_mib, desktop.memory_mib)
    found = _move_or_displace(short)
    waiting_list.serve(ALWAYS)
    return found


def _require_large_enough_node(changed: Sequence[Desktop], budgets: Mapping[int, int]) -> None:
    most = max(budgets.values(), default=None)
    if most is not None and any(desktop.memory_mib > most for desktop in changed):
        problem = _(
            "The nodes that can run it have at most %(most)s MiB for desktops.",
            most=format_number(most),
        )
        raise Invalid({"memory_mib": problem})


def _move_or_displace(bookings: Sequence[Booking]) -> list[Effect]:
    moved, displaced = [], []
    for booking in bookings:
        if booking.state is BookingState.ACTIVE:
            raise Conflict(
                _(
                    "The node lacks that much memory for the present booking of %(desktop)s. "
                    "Change it after that booking.",
                    desktop=booking.desktop.name,
                )
            )
        spots = booking.spots
        if seat_moves.relocate(booking, ()):
            booking.memory_mib = booking.desktop.memory_mib
            moved += [booking] if booking.spots != spots else []
        else:
            lost = Arrangement(displaced=(booking.id,))
            seat_moves.move_and_displace(lost, Message("cause.more_memory"))
            displaced.append(booking)
    return effects(displaced, ImpactKind.DISPLACED) + effects(moved, ImpactKind.MOVED)
