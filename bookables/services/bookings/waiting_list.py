"""Gives freed seats to the bookings that are queued for them.

Displaced bookings come first, and then waiting ones. Within each, the order is by priority and then
by age.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import bindparam, func, select
from sqlalchemy.orm import joinedload

from bookables import clock
from bookables.core.admission import Refusal, RefusalCode, StartKind
from bookables.core.i18n import _
from bookables.core.ledger import ALWAYS
from bookables.core.lifecycle import QUEUED, BookingState
from bookables.core.messages import Message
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
from bookables.models.hardware import Resource
from bookables.models.notices_and_events import Event
from bookables.models.set_aside import Duty
from bookables.services.base import events, isolation, task_schedule
from bookables.services.base.site import get_site
from bookables.services.bookings import failed_attempts, transitions, waiting_prospects
from bookables.services.bookings.failed_attempts import Attempt
from bookables.services.bookings.seat_reservation import Reservation, SeatReserver, hull
from bookables.services.capacity import desktop_fit
from bookables.services.capacity.seat_request import Request
from bookables.services.storage import storage_pools

# These refusals can stop applying when someone else gives up a booking.
WORTH_WAITING = (
    RefusalCode.NO_CAPACITY,
    RefusalCode.WOULD_DISPLACE,
    RefusalCode.MAX_ITEMS,
    RefusalCode.CAPACITY_UNKNOWN,
)
_LATEST_EVENT = select(func.max(Event.id))
# A floating booking waits for any time in its window.
_WAITS_FROM = func.coalesce(Booking.not_before, Booking.starts_at)
_WAITS_UNTIL = func.coalesce(Booking.finish_by, Booking.ends_at)
_QUEUED = select(Booking).where(
    Booking.state.in_(QUEUED),
    bindparam("start", type_=Booking.starts_at.type) < _WAITS_UNTIL,
    bindparam("end", type_=Booking.ends_at.type) > _WAITS_FROM,
)
_ANY_QUEUED = _QUEUED.with_only_columns(Booking.id).limit(1)
_LINE = _QUEUED.options(joinedload(Booking.desktop))
# The most places on the waiting list that one person may hold. Displaced bookings do not count.
MOST_PLACES = 30


def serve(span: Span) -> None:
    """Confirms the bookings queued near the span that can be seated without the solver."""
    require_writing()
    _serve(span)


def serve_with_solver(span: Span) -> None:
    """Like `serve`, but with the solver, and with a transaction for each booking.

    It does nothing if the caller holds the write lock, because the solver is too slow to run there.
    """
    if not is_writing():
        _serve(span)


@contextmanager
def writing_after_queue(span: Span) -> Iterator[None]:
    """Opens a `writing` block in which the bookings queued near the span have had their turn.

    Displaced and waiting bookings have the first claim on any free seat, so whatever takes seats
    does it in this block.
    """
    with writing():
        if not _candidates(span):
            yield
            return
    # They are served once with the solver, and again under the lock in case a seat was freed since.
    serve_with_solver(span)
    with writing():
        serve(span)
        yield


def serve_waiting_list() -> None:
    """Drops the queued bookings that can no longer happen, and tries to seat all the others.

    The scheduler calls this regularly, so a free seat is found however it came to be free.
    """
    now = clock.now()
    waited = (Booking.state == BookingState.WAITING) & (now >= _WAITS_UNTIL)
    deleted = Booking.state.in_(QUEUED) & (now < _WAITS_UNTIL) & Desktop.deleted_at.is_not(None)
    over = select(Booking.id).join(Desktop).where(waited | deleted)

    def drop(booking_id: int) -> None:
        with writing():
            if fetch_rows(over.where(Booking.id == booking_id)):
                _drop(db.session.get_one(Booking, booking_id))

    isolation.for_each(Duty.SERVE_WAITING_LIST, fetch_all(over), drop)
    serve_with_solver(ALWAYS)
    stop_reading()


def latest_event_id() -> int | None:
    """Returns the id of the newest event, which tells the scheduler that something has changed."""
    return fetch_rows(_LATEST_EVENT)[0][0]


def check_may_join(desktop: Desktop, span: Span, resource: Resource) -> None:
    """Refuses a wait that no freed seat could end, a second place for the desktop at that time,
    and one place too many for its owner.
    """
    if not desktop_fit.is_within_reach(desktop, resource):
        nodes = storage_pools.nodes_with_disk_access(desktop)
        detail = desktop_fit.nvlink_problem(desktop.gpu_count, resource, nodes) or (
            _(
                "No node that can access this desktop's disk has enough seats of %(profile)s, "
                "so waiting would not help.",
                profile=resource.profile,
            )
        )
        raise Refused(Refusal(RefusalCode.NO_CAPACITY, detail))
    now = clock.now()
    own = _ANY_QUEUED.where(Booking.desktop_id == desktop.id)
    if fetch_rows(own, start=max(span.start, now), end=span.end):
        raise Conflict(_("This desktop is already waiting for part of that time."))
    places = select(func.count()).where(
        Booking.owner_id == desktop.owner_id,
        Booking.state == BookingState.WAITING,
        now < _WAITS_UNTIL,
    )
    if fetch_rows(places)[0][0] >= MOST_PLACES:
        detail = _(
            "One person can hold at most %(most_places)s places on the waiting list. "
            "Leave one of them first.",
            most_places=MOST_PLACES,
        )
        raise Refused(Refusal(RefusalCode.QUOTA, detail))


def place_in_line(booking: Booking) -> int | None:
    """Returns its place, from 1, among the overlapping bookings queued for the same resource."""
    if booking.state not in QUEUED:
        return None
    line = [other for other in _line(booking.window) if other.resource_id == booking.resource_id]
    return line.index(booking) + 1 if booking in line else None


def _line(span: Span) -> list[Booking]:
    """Returns the bookings that are queued for any of the span, in their order."""
    window = {"start": max(span.start, clock.now()), "end": span.end}
    try:
        found = fetch_all(_LINE, **window)
    except isolation.UNREADABLE:
        found = isolation.read_together(
            Duty.SERVE_WAITING_LIST,
            fetch_all(_QUEUED.with_only_columns(Booking.id), **window),
            lambda ids: list(fetch_all(_LINE.where(Booking.id.in_(ids)), **window)),
        )
    return sorted(found, key=lambda b: (QUEUED.index(b.state), -b.priority, b.id))


def _serve(span: Span) -> None:
    candidates, has_seated = _candidates(span), False
    while candidates:
        (booking, attempt), *candidates = candidates
        # Only a search shows whether a limit rules out all of a floating booking's window.
        searched = WORTH_WAITING if booking.floats else (RefusalCode.NO_CAPACITY,)
        refusal = _try_promoting(attempt.booking_id)
        if refusal is None:
            has_seated = True
        elif has_seated:
            # The seats that were free may now be taken, which would rule out all the rest.
            rest = {each.booking_id for _booking, each in candidates}
            candidates = [pair for pair in _candidates(span) if pair[1].booking_id in rest]
            has_seated = False
        elif refusal.code in searched and not is_writing():
            failed_attempts.remember(attempt)


def _try_promoting(booking_id: int) -> Refusal | None:
    """Promotes the booking, or returns why it was refused. One that raises is set aside."""
    refusals = []

    def promote(_booking_id: int) -> None:
        try:
            _promote(db.session.get_one(Booking, booking_id))
        except Refused as refused:
            refusals.append(refused.refusal)

    isolation.for_each(Duty.SERVE_WAITING_LIST, [booking_id], promote)
    return refusals[0] if refusals else None


def _worth_trying(line: list[Booking]) -> list[tuple[Booking, Attempt]]:
    by_id = {booking.id: booking for booking in line}
    return isolation.read_together(
        Duty.SERVE_WAITING_LIST,
        list(by_id),
        lambda ids: waiting_prospects.worth_trying([by_id[key] for key in ids]),
    )


def _candidates(span: Span) -> list[tuple[Booking, Attempt]]:
    """Returns, in order, the bookings queued near the span that are worth trying to seat."""
    near = span.widened(get_site().changeover_minutes * MINUTE)
    if not fetch_rows(_ANY_QUEUED, start=max(near.start, clock.now()), end=near.end):
        return []
    line = nearby = _line(near)
    if not (found := _worth_trying(nearby)):
        return []
    # A booking in this line may compete with one that is ahead of it but lies outside the span.
    # So the span grows until it covers every queued booking that overlaps another in the line.
    while line and not span.covers(whole := hull([booking.window for booking in line])):
        span = hull([span, whole])
        line = _line(span)
    if line != nearby:
        found = _worth_trying(line)
    return [
        (booking, attempt)
        for booking, attempt in found
        if _can_still_start(booking) and not failed_attempts.has_just_failed(attempt)
    ]


def _promote(booking: Booking) -> None:
    """Gives a queued booking its seats, if it can still use them. Raises `Refused`."""
    reserver = SeatReserver(queued=True)
    while True:
        with writing():
            if not _can_still_start(booking):
                return
            request = Request(
                [booking.desktop],
                waiting_prospects.first_span(booking),
                StartKind.KEPT,
                booking,
                booking.organiser,
                finish_by=booking.finish_by if booking.floats else None,
            )
            if reservation := reserver.reserve(request):
                _confirm(booking, reservation)
                return
        reserver.plan()


def _can_still_start(booking: Booking) -> bool:
    desktop = booking.desktop
    gone = desktop.deleted_at or desktop.power is Power.MISSING or not desktop.owner.active
    if booking.floats:
        in_time = booking.window.covers(waiting_prospects.first_span(booking))
    else:
        in_time = clock.now() < task_schedule.timeline_of(booking).shutdown
    return booking.state in QUEUED and in_time and not gone


def _confirm(booking: Booking, reservation: Reservation) -> None:
    restored = booking.state is BookingState.DISPLACED
    booking.rule_id, booking.memory_mib = reservation.rule.id, booking.desktop.memory_mib
    booking.starts_at, booking.ends_at = reservation.span.start, reservation.span.end
    transitions.confirm(booking, reservation.placements[0])
    if restored:
        kind, event, notice = "restored", "booking_event.restored", "booking.restored"
    else:
        kind, event, notice = "promoted", "booking_event.promoted", "booking.promoted"
    if booking.floats:
        notice = "booking.seated_floating"
    events.log(None, events.booking_message(event, booking), booking)
    events.notify(booking.owner_id, kind, events.booking_message(notice, booking), booking)


def _drop(booking: Booking) -> None:
    if booking.desktop.deleted_at:
        transitions.end(None, booking, Message("cause.desktop_deleted"))
        return
    transitions.withdraw(None, booking, BookingState.MISSED, Message("cause.no_seat_in_time"))
    notice = events.booking_message("booking.wait_over", booking)
    events.notify(booking.owner_id, "missed", notice, booking)
