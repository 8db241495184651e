"""Gives freed seats to the displaced, and then to the waiting, by priority and then age."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

from sqlalchemy import Select, bindparam, func, select
from sqlalchemy.orm import joinedload

from bookables import clock
from bookables.core.admission import Code, Start
from bookables.core.ledger import ALWAYS
from bookables.core.lifecycle import QUEUED, BookingState
from bookables.core.placement import might_fit
from bookables.core.spans import MINUTE, Span
from bookables.db import db, fetch_all, fetch_rows, stop_reading, writing
from bookables.errors import Conflict, Refused
from bookables.models.bookings import Booking
from bookables.models.desktops import Desktop, Power
from bookables.models.hardware import Node
from bookables.models.records import Event
from bookables.services.base import events, task_schedule
from bookables.services.base.site import get_site
from bookables.services.bookings import transitions
from bookables.services.bookings.seat_reservation import SeatReserver
from bookables.services.capacity import snapshot
from bookables.services.capacity.seat_request import Request
from bookables.services.capacity.usable_cards import UsableCards

WORTH_WAITING = (Code.NO_CAPACITY, Code.WOULD_DISPLACE, Code.MAX_ITEMS, Code.CAPACITY_UNKNOWN)
_MOST_REMEMBERED = 10_000
# Changes further away can help too, so a failure is tried again after this long.
_RETRY = 2 * MINUTE
_LATEST_EVENT = select(func.max(Event.id))
_ANY_QUEUED = (
    select(Booking.id)
    .where(Booking.state.in_(QUEUED))
    .where(Booking.ends_at > bindparam("start"), Booking.starts_at < bindparam("end"))
    .limit(1)
)

# A booking in the surroundings in which the planner has already failed it.
_Attempt = tuple[str, int, int]
_failed: set[_Attempt] = set()


def serve(span: Span) -> None:
    """Call inside `writing`. Serves those queued near the span, as far as needs no solver."""
    for booking, _ in _candidates(span):
        with suppress(Refused):
            _promote(booking, SeatReserver(queued=True))


def serve_thoroughly(span: Span) -> None:
    """The same with the solver, each booking in a transaction of its own."""
    for booking, attempt in _candidates(span):
        try:
            SeatReserver(queued=True).run(partial(_promote, booking))
        except Refused as refused:
            if len(_failed) >= _MOST_REMEMBERED:
                _failed.clear()
            if refused.refusal.code is Code.NO_CAPACITY:
                _failed.add(attempt)


def serve_waiting_list() -> None:
    """The scheduler's pass, which finds capacity however it was freed."""
    now = clock.now()
    waited = (Booking.state == BookingState.WAITING) & (Booking.ends_at <= now)
    deleted = Booking.state.in_(QUEUED) & (Booking.ends_at > now) & Desktop.deleted_at.is_not(None)
    over = select(Booking).join(Desktop).where(waited | deleted)
    if db.session.scalar(over.limit(1)):
        with writing():
            for booking in fetch_all(over):
                _let_go(booking)
    serve_thoroughly(ALWAYS)
    stop_reading()


def latest_change() -> int | None:
    return fetch_rows(_LATEST_EVENT)[0][0]


def check_not_queued(desktop: Desktop, span: Span) -> None:
    if db.session.scalar(_queued(span).where(Booking.desktop_id == desktop.id).limit(1)):
        raise Conflict("This desktop is already waiting for part of that time.")


def place_in_line(booking: Booking) -> int | None:
    """From 1, among those queued for the same resource at overlapping times."""
    if booking.state not in QUEUED:
        return None
    line = _in_turn(_queued(booking.span).where(Booking.resource_id == booking.resource_id))
    return line.index(booking) + 1 if booking in line else None


def _queued(span: Span) -> Select[Booking]:
    return select(Booking).where(
        Booking.state.in_(QUEUED),
        Booking.ends_at > max(span.start, clock.now()),
        Booking.starts_at < span.end,
    )


def _in_turn(query: Select[Booking]) -> list[Booking]:
    found = fetch_all(query.options(joinedload(Booking.desktop)))
    return sorted(found, key=lambda b: (QUEUED.index(b.state), -b.priority, b.id))


def _candidates(span: Span) -> Iterator[tuple[Booking, _Attempt]]:
    """Those queued near the span that pass the count, in their turn."""
    site, now = get_site(), clock.now()
    near = span.widened(site.changeover_minutes * MINUTE)
    if not fetch_rows(_ANY_QUEUED, start=max(near.start, now), end=near.end):
        return
    line = _in_turn(_queued(near))
    # Whoever is served must not pass someone ahead of them who overlaps only them.
    while line and not span.covers(hull := _hull(line)):
        span = Span(min(span.start, hull.start), max(span.end, hull.end))
        line = _in_turn(_queued(span))
    attempts, period = {}, (now - ALWAYS.start) // _RETRY
    for cluster in _clusters(line):
        ledger = snapshot.load_ledger(fetch_all(select(Node)), _hull(cluster))
        reach = UsableCards(ledger.cards)
        requests = [
            (reach.demand_of(b.desktop, b.resource.profile), Span(max(now, b.starts_at), b.ends_at))
            for b in cluster
        ]
        around = hash((tuple(ledger.holds), repr((ledger.cards, ledger.memory, ledger.caps))))
        for booking, request, passes in zip(
            cluster, requests, might_fit(ledger, requests), strict=True
        ):
            if passes:
                attempts[booking] = (site.key, booking.id, hash((around, request, period)))
    for booking in line:
        if (attempt := attempts.get(booking)) and attempt not in _failed:
            yield booking, attempt


def _clusters(bookings: Sequence[Booking]) -> list[list[Booking]]:
    clusters: list[list[Booking]] = []
    end = ALWAYS.start
    for booking in sorted(bookings, key=lambda booking: booking.starts_at):
        if booking.starts_at >= end:
            clusters.append([])
        clusters[-1].append(booking)
        end = max(end, booking.ends_at)
    return clusters


def _hull(bookings: Sequence[Booking]) -> Span:
    return Span(min(b.starts_at for b in bookings), max(b.ends_at for b in bookings))


def _promote(booking: Booking, usher: SeatReserver) -> None:
    desktop = booking.desktop
    gone = desktop.deleted_at or desktop.power is Power.MISSING or not desktop.owner.active
    too_late = clock.now() >= task_schedule.times_of(booking).shutdown
    if booking.state not in QUEUED or gone or too_late or desktop.resource is not booking.resource:
        return
    request = Request([desktop], booking.span, Start.KEPT, booking, booking.organiser)
    rule, (spots,) = usher.admit(request)
    restored = booking.state is BookingState.DISPLACED
    booking.rule_id, booking.memory_mib = rule.id, desktop.memory_mib
    transitions.confirm(booking, spots)
    outcome = "restored" if restored else "confirmed"
    events.log(None, f"A seat freed up, so the booking is {outcome}", booking)
    text = f"A seat freed up. Your booking of {transitions.describe(booking)}, is {outcome}."
    events.notify(booking.owner_id, "restored" if restored else "promoted", text, booking)


def _let_go(booking: Booking) -> None:
    if booking.desktop.deleted_at:
        transitions.end(None, booking, "The desktop was deleted.")
        return
    transitions.give_up(None, booking, BookingState.MISSED, "No seat freed up in time.")
    text = f"You were waiting for {transitions.describe(booking)}, and no seat freed up in time."
    events.notify(booking.owner_id, "missed", text, booking)
