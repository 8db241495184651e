"""Gives freed seats to the bookings that are queued for them.

Displaced bookings come first, and then waiting ones. Within each, the order is by priority and then
by age.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from sqlalchemy import Select, bindparam, func, select
from sqlalchemy.orm import joinedload

from bookables import clock
from bookables.core.admission import RefusalCode, StartKind
from bookables.core.ledger import ALWAYS
from bookables.core.lifecycle import QUEUED, BookingState
from bookables.core.placement import might_fit
from bookables.core.spans import MINUTE, Span
from bookables.db import (
    db,
    fetch_all,
    fetch_rows,
    is_writing,
    require_writing,
    stop_reading,
    writing,
)
from bookables.errors import Conflict, Refused
from bookables.models.bookings import Booking
from bookables.models.desktops import Desktop, Power
from bookables.models.hardware import Node
from bookables.models.notices_and_events import Event
from bookables.services.base import events, task_schedule
from bookables.services.base.site import get_site
from bookables.services.bookings import failed_attempts, transitions
from bookables.services.bookings.failed_attempts import Attempt
from bookables.services.bookings.seat_reservation import Reservation, SeatReserver, hull
from bookables.services.capacity import snapshot
from bookables.services.capacity.seat_request import Request
from bookables.services.capacity.usable_cards import UsableCards

# These refusals can stop applying when someone else gives up a booking.
WORTH_WAITING = (
    RefusalCode.NO_CAPACITY,
    RefusalCode.WOULD_DISPLACE,
    RefusalCode.MAX_ITEMS,
    RefusalCode.CAPACITY_UNKNOWN,
)
_LATEST_EVENT = select(func.max(Event.id))
_ANY_QUEUED = (
    select(Booking.id)
    .where(Booking.state.in_(QUEUED))
    .where(Booking.ends_at > bindparam("start"), Booking.starts_at < bindparam("end"))
    .limit(1)
)


def serve(span: Span) -> None:
    """Confirms the bookings queued near the span that can be seated without the solver."""
    require_writing()
    for booking, _ in _candidates(span):
        with suppress(Refused):
            _promote(booking)


def serve_with_solver(span: Span) -> None:
    """Like `serve`, but with the solver, and with a transaction for each booking.

    It does nothing if the caller holds the write lock, because the solver is too slow to run there.
    """
    if is_writing():
        return
    for booking, attempt in _candidates(span):
        try:
            _promote(booking)
        except Refused as refused:
            if refused.refusal.code is RefusalCode.NO_CAPACITY:
                failed_attempts.remember(attempt)


def serve_waiting_list() -> None:
    """Drops the queued bookings that can no longer happen, and tries to seat all the others.

    The scheduler calls this regularly, so a free seat is found however it came to be free.
    """
    now = clock.now()
    waited = (Booking.state == BookingState.WAITING) & (Booking.ends_at <= now)
    deleted = Booking.state.in_(QUEUED) & (Booking.ends_at > now) & Desktop.deleted_at.is_not(None)
    over = select(Booking).join(Desktop).where(waited | deleted)
    if db.session.scalar(over.limit(1)):
        with writing():
            for booking in fetch_all(over):
                _drop(booking)
    serve_with_solver(ALWAYS)
    stop_reading()


def latest_event_id() -> int | None:
    """Returns the id of the newest event, which tells the scheduler that something has changed."""
    return fetch_rows(_LATEST_EVENT)[0][0]


def check_not_queued(desktop: Desktop, span: Span) -> None:
    if db.session.scalar(_queued(span).where(Booking.desktop_id == desktop.id).limit(1)):
        raise Conflict("This desktop is already waiting for part of that time.")


def place_in_line(booking: Booking) -> int | None:
    """Returns its place, from 1, among the overlapping bookings queued for the same resource."""
    if booking.state not in QUEUED:
        return None
    line = _in_order(_queued(booking.span).where(Booking.resource_id == booking.resource_id))
    return line.index(booking) + 1 if booking in line else None


def _queued(span: Span) -> Select[Booking]:
    return select(Booking).where(
        Booking.state.in_(QUEUED),
        Booking.ends_at > max(span.start, clock.now()),
        Booking.starts_at < span.end,
    )


def _in_order(query: Select[Booking]) -> list[Booking]:
    found = fetch_all(query.options(joinedload(Booking.desktop)))
    return sorted(found, key=lambda b: (QUEUED.index(b.state), -b.priority, b.id))


def _candidates(span: Span) -> Iterator[tuple[Booking, Attempt]]:
    """Yields, in order, the bookings queued near the span that are worth trying to seat.

    It skips those that cannot fit by count, and those for which the solver has just failed.
    """
    site, now = get_site(), clock.now()
    near = span.widened(site.changeover_minutes * MINUTE)
    if not fetch_rows(_ANY_QUEUED, start=max(near.start, now), end=near.end):
        return
    line = _in_order(_queued(near))
    # A booking in this line may compete with one that is ahead of it but lies outside the span.
    # So the span grows until it covers every queued booking that overlaps another in the line.
    while line and not span.covers(whole := _time_of(line)):
        span = hull([span, whole])
        line = _in_order(_queued(span))
    attempts = {}
    for group in _overlapping_groups(line):
        ledger = snapshot.load_ledger(fetch_all(select(Node)), _time_of(group))
        usable = UsableCards(ledger.cards)
        requests = [
            (
                usable.demand_of(b.desktop, b.resource.profile),
                Span(max(now, b.starts_at), b.ends_at),
            )
            for b in group
        ]
        for booking, request, passes in zip(
            group, requests, might_fit(ledger, requests), strict=True
        ):
            if passes:
                attempts[booking] = Attempt(booking.id, *request, ledger)
    for booking in line:
        if (attempt := attempts.get(booking)) and not failed_attempts.has_just_failed(attempt):
            yield booking, attempt


def _overlapping_groups(bookings: Sequence[Booking]) -> list[list[Booking]]:
    """Splits the bookings into groups that do not overlap each other in time."""
    groups: list[list[Booking]] = []
    end = ALWAYS.start
    for booking in sorted(bookings, key=lambda booking: booking.starts_at):
        if booking.starts_at >= end:
            groups.append([])
        groups[-1].append(booking)
        end = max(end, booking.ends_at)
    return groups


def _time_of(bookings: Sequence[Booking]) -> Span:
    return hull([booking.span for booking in bookings])


def _promote(booking: Booking) -> None:
    """Gives a queued booking its seats, if it can still use them. Raises `Refused`."""
    reserver = SeatReserver(queued=True)
    while True:
        with writing():
            if not _can_still_start(booking):
                return
            desktops = [booking.desktop]
            request = Request(desktops, booking.span, StartKind.KEPT, booking, booking.organiser)
            if reservation := reserver.reserve(request):
                _confirm(booking, reservation)
                return
        reserver.plan()


def _can_still_start(booking: Booking) -> bool:
    desktop = booking.desktop
    gone = desktop.deleted_at or desktop.power is Power.MISSING or not desktop.owner.active
    in_time = clock.now() < task_schedule.timeline_of(booking).shutdown
    return booking.state in QUEUED and in_time and not gone and desktop.resource is booking.resource


def _confirm(booking: Booking, reservation: Reservation) -> None:
    restored = booking.state is BookingState.DISPLACED
    booking.rule_id, booking.memory_mib = reservation.rule.id, booking.desktop.memory_mib
    transitions.confirm(booking, reservation.placements[0])
    outcome = "restored" if restored else "confirmed"
    events.log(None, f"A seat freed up, so the booking is {outcome}", booking)
    text = f"A seat freed up. Your booking of {transitions.describe(booking)}, is {outcome}."
    events.notify(booking.owner_id, "restored" if restored else "promoted", text, booking)


def _drop(booking: Booking) -> None:
    if booking.desktop.deleted_at:
        transitions.end(None, booking, "The desktop was deleted.")
        return
    transitions.withdraw(None, booking, BookingState.MISSED, "No seat freed up in time.")
    text = f"You were waiting for {transitions.describe(booking)}, and no seat freed up in time."
    events.notify(booking.owner_id, "missed", text, booking)
