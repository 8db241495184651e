"""Creating, changing and ending bookings."""

from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial

from sqlalchemy import Select, bindparam, inspect, select
from sqlalchemy.orm import joinedload

from bookables import clock
from bookables.core.admission import Code, Start
from bookables.core.ledger import Spots
from bookables.core.lifecycle import HOLDING, QUEUED, BookingState, EndReason
from bookables.core.priorities import RuleTerms
from bookables.core.spans import MINUTE, Span
from bookables.core.text import number_problem, text_problem
from bookables.core.wallclock import say_span
from bookables.db import db, fetch_one, is_writing, writing
from bookables.errors import Conflict, Invalid, NotFound, Refused, reject
from bookables.models.bookings import Booking
from bookables.models.desktops import Desktop, Power
from bookables.models.hardware import Resource
from bookables.models.people import User
from bookables.models.rules import Rule
from bookables.services.base import events, outbox, permissions, task_schedule
from bookables.services.base.site import zone_of
from bookables.services.bookings import transitions, waiting_list
from bookables.services.bookings.seat_reservation import SeatReserver
from bookables.services.capacity import alternatives, request_history, snapshot
from bookables.services.capacity.seat_request import Choice, Request

LONGEST_START_NOW = 10_000_000
_TO_BOOK = permissions.DESKTOP_BY_ID.options(
    joinedload(Desktop.owner).joinedload(User.groups),
    joinedload(Desktop.resource).joinedload(Resource.share_list),
)
_IN_FULL = (
    select(Booking)
    .filter_by(id=bindparam("id"))
    .options(*map(joinedload, (Booking.desktop, Booking.owner, Booking.resource, Booking.seats)))
    .options(joinedload(Booking.rule).lazyload(Rule.share_list))
)


def visible(actor: User) -> Select[Booking]:
    query = select(Booking).where(permissions.visible_to(actor, Booking.owner_id))
    return query.options(*map(joinedload, (Booking.desktop, Booking.resource, Booking.owner)))


def get_booking(actor: User, booking_id: int) -> Booking:
    if booking := db.session.scalar(visible(actor).where(Booking.id == booking_id)):
        return booking
    raise NotFound("There is no such booking.")


def within(actor: User, owner_id: int, window: Span) -> Sequence[Booking]:
    query = visible(actor).where(
        Booking.owner_id == owner_id,
        Booking.ends_at > window.start,
        Booking.starts_at < window.end,
        Booking.state.in_((*HOLDING, *QUEUED, BookingState.FINISHED)),
    )
    return db.session.scalars(query.order_by(Booking.starts_at)).all()


def bookable(actor: User, desktop_id: int) -> Desktop:
    desktop = permissions.require_visible(actor, fetch_one(_TO_BOOK, id=desktop_id))
    if desktop.power is Power.MISSING:
        raise Conflict(f"The virtual machine of {desktop.name} no longer exists on its host.")
    return desktop


def book(
    actor: User, desktop_id: int, span: Span, *, displace: bool = False, wait: bool = False
) -> Booking:
    """With `wait`, a request for which there is no room joins the waiting list."""
    _check_span(span)

    def ask() -> Request:
        return Request([bookable(actor, desktop_id)], span, Start.CHOSEN)

    try:
        return _take(actor, span, ask, partial(_create_one, actor), displace)
    except Refused as refused:
        if not (wait and refused.refusal.code in waiting_list.WORTH_WAITING):
            raise
    with writing():
        (desktop,) = (request := ask()).desktops
        waiting_list.check_not_queued(desktop, span)
        booking = _new(actor, request, desktop, snapshot.rule_of(desktop), ())
        events.log(actor, f"Joined the waiting list for {transitions.describe(booking)}", booking)
        waiting_list.serve(span)
        return booking


def start_now(
    actor: User,
    desktop_id: int,
    minutes: int,
    *,
    restart: bool = False,
    choice: Choice | None = None,
) -> Booking:
    reject({"minutes": number_problem(minutes, 1, LONGEST_START_NOW)})
    now = clock.now().replace(microsecond=0)
    span = Span(now, now + minutes * MINUTE)

    def ask() -> Request:
        return Request([bookable(actor, desktop_id)], span, Start.NOW, choice=choice)

    def work(request: Request, usher: SeatReserver) -> Booking:
        booking = _create_one(actor, request, usher)
        if not (restart or booking.desktop.power.is_off):
            raise Conflict(
                "This desktop is running without a GPU, and must be restarted to get one. "
                "Shut it down first, or allow the restart."
            )
        booking.restart_allowed = restart
        return booking

    return _take(actor, span, ask, work, displace=False)


def change(
    actor: User,
    booking_id: int,
    start: datetime | None,
    end: datetime | None,
    *,
    displace: bool = False,
) -> Booking:
    """Moves, extends or shortens a booking. None keeps that end of it."""

    def ask() -> Request:
        booking = get_booking(actor, booking_id)
        if booking.course_id:
            raise Conflict("This seat is part of a class, whose teachers set its times.")
        span = Span(start or booking.starts_at, end or booking.ends_at)
        _check_span(span)
        how = Start.KEPT if span.start == booking.starts_at else Start.CHOSEN
        return Request([booking.desktop], span, how, booking)

    return _take(actor, ask().span, ask, partial(_respan, actor), displace)


def extend(actor: User, booking_id: int, minutes: int) -> Booking:
    reject({"minutes": number_problem(minutes, 1, LONGEST_START_NOW)})
    return change(
        actor, booking_id, None, get_booking(actor, booking_id).ends_at + minutes * MINUTE
    )


def end(actor: User, booking_id: int, reason: str = "") -> None:
    """Cancels a booking that has not begun, or ends a session early. Safe to repeat."""
    reject({"reason": text_problem(reason, 500, required=False)})
    with writing():
        booking = get_booking(actor, booking_id)
        if booking.is_open or booking.state in QUEUED:
            freed = booking.span
            transitions.end(actor, booking, reason)
            waiting_list.serve(freed)
        elif booking.state in (BookingState.FINISHED, BookingState.MISSED) and (
            booking.end_reason is not EndReason.ENDED_EARLY
        ):
            raise Conflict("This booking is already over.")


def allow_restart(actor: User, booking_id: int) -> None:
    with writing():
        booking = get_booking(actor, booking_id)
        _require_open(booking)
        booking.restart_allowed = True
        task_schedule.nudge_desktop(booking.desktop_id)
        events.log(actor, "Allowed a restart to attach the GPU", booking)


def _take(
    actor: User,
    span: Span,
    ask: Callable[[], Request],
    work: Callable[[Request, SeatReserver], Booking],
    displace: bool,
) -> Booking:
    """Serves the displaced and the waiting, and then does the work. A refusal gets advice."""

    def in_turn(usher: SeatReserver) -> Booking:
        waiting_list.serve(span)
        return work(ask(), usher)

    if is_writing():
        return SeatReserver(displace=displace).run(in_turn)
    waiting_list.serve_thoroughly(span)
    try:
        return _read_again(SeatReserver(displace=displace).run(in_turn))
    except Refused as refused:
        if refused.refusal.code in (Code.NO_RULE, Code.CAPACITY_UNKNOWN):
            raise
        request_history.record(ask(), refused.refusal)
        raise alternatives.advised(refused.refusal, ask(), zone_of(actor)) from None


def _read_again(booking: Booking) -> Booking:
    """The commit expired it, and its answer would read it back in seven queries."""
    (key,) = inspect(booking).identity or ()
    return fetch_one(_IN_FULL, id=key) or booking


def _new(actor: User, request: Request, desktop: Desktop, rule: RuleTerms, spots: Spots) -> Booking:
    """With no seats, it is on the waiting list."""
    booking = Booking(
        desktop=desktop,
        owner_id=desktop.owner_id,
        made_by_id=actor.id,
        resource=request.resource,
        organiser=request.organiser,
        started_now=request.start is Start.NOW,
        rule_id=rule.id,
        priority=rule.priority,
        memory_mib=desktop.memory_mib,
        starts_at=request.span.start,
        ends_at=request.span.end,
        state=BookingState.CONFIRMED if spots else BookingState.WAITING,
        created_at=clock.now(),
        seats=transitions.seats_at(spots),
    )
    db.session.add(booking)
    db.session.flush()
    return booking


def create(actor: User, request: Request, usher: SeatReserver) -> list[Booking]:
    """Call inside the usher's `run`. It tells nobody, since a series sends one message in all."""
    rule, placements = usher.admit(request)
    made = []
    for desktop, spots in zip(request.desktops, placements, strict=True):
        made.append(booking := _new(actor, request, desktop, rule, spots))
        task_schedule.plan_new(booking)
        events.log(actor, f"Booked {transitions.describe(booking)}", booking)
    return made


def _create_one(actor: User, request: Request, usher: SeatReserver) -> Booking:
    (booking,) = create(actor, request, usher)
    if actor.id == booking.owner_id:
        outbox.confirm(booking)
    else:
        text = f"{actor.display_name} booked {transitions.describe(booking)}, for you."
        events.notify(booking.owner_id, "booked", text, booking)
    return booking


def _respan(actor: User, request: Request, usher: SeatReserver) -> Booking:
    booking, span = request.changing, request.span
    assert booking is not None
    _require_open(booking)
    old, spots = booking.span, booking.spots
    if span == old:
        return booking
    moved = span.start != old.start
    if moved and booking.state is BookingState.ACTIVE:
        raise Conflict("This booking has begun, so only its end can change.")
    if not moved and span.end <= clock.now():
        raise Invalid({"end": "The end must be in the future. To stop now, end the booking."})
    # Giving time back needs no check, even under a rule that has since become stricter.
    if moved or span.end > old.end:
        rule, (placement,) = usher.admit(request)
        booking.rule_id = rule.id
        transitions.seat_on(booking, placement)
    booking.starts_at, booking.ends_at = span.start, span.end
    if meeting := booking.meeting:
        if meeting.head_start >= span.minutes:
            meeting.head_start = 0
        meeting.starts_at, meeting.ends_at = span.start + meeting.head_start * MINUTE, span.end
    if moved:
        booking.claimed_at = None
    if moved or spots != booking.spots:
        task_schedule.retire(booking, booking.kept_devices)
        task_schedule.plan_opening(booking)
    task_schedule.plan_closing(booking)
    task_schedule.nudge_desktop(booking.desktop_id)
    zone = zone_of(booking.owner)
    verb = "Moved" if moved else "Extended" if span.end > old.end else "Shortened"
    changes = {"time": [say_span(old, zone), say_span(span, zone)]}
    events.log(actor, f"{verb} the booking of {booking.desktop.name}", booking, changes)
    if actor.id != booking.owner_id:
        text = f"{actor.display_name} changed your booking to {transitions.describe(booking)}."
        events.notify(booking.owner_id, "changed", text, booking)
    waiting_list.serve(old)
    return booking


def _check_span(span: Span) -> None:
    if span.end <= span.start:
        raise Invalid({"end": "The end must be after the start."})


def _require_open(booking: Booking) -> None:
    if booking.state not in HOLDING:
        raise Conflict(f"This booking is {booking.state}, so it cannot be changed.")
    if not booking.is_open or booking.ends_at <= clock.now():
        raise Conflict("This booking is already ending, so it cannot be changed.")
