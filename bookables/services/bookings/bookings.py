"""Creating, changing and ending bookings."""

from collections.abc import Sequence
from datetime import datetime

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
from bookables.db import db, fetch_one, is_writing, require_writing, writing
from bookables.errors import Conflict, Invalid, NotFound, Refused, reject
from bookables.models.bookings import Booking
from bookables.models.desktops import Desktop, Power
from bookables.models.hardware import Resource
from bookables.models.people import User
from bookables.models.rules import Rule
from bookables.services.base import events, outbox, permissions, task_schedule
from bookables.services.base.site import zone_of
from bookables.services.bookings import transitions, waiting_list
from bookables.services.bookings.seat_reservation import Reservation, SeatReserver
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
    """Selects the bookings that the actor may see."""
    query = select(Booking).where(permissions.visible_to(actor, Booking.owner_id))
    return query.options(*map(joinedload, (Booking.desktop, Booking.resource, Booking.owner)))


def get_booking(actor: User, booking_id: int) -> Booking:
    if booking := db.session.scalar(visible(actor).where(Booking.id == booking_id)):
        return booking
    raise NotFound("There is no such booking.")


def within(actor: User, owner_id: int, window: Span) -> Sequence[Booking]:
    """Returns one person's bookings in the window, except cancelled and missed ones."""
    query = visible(actor).where(
        Booking.owner_id == owner_id,
        Booking.ends_at > window.start,
        Booking.starts_at < window.end,
        Booking.state.in_((*HOLDING, *QUEUED, BookingState.FINISHED)),
    )
    return db.session.scalars(query.order_by(Booking.starts_at)).all()


def bookable(actor: User, desktop_id: int) -> Desktop:
    """Returns a desktop that the actor may book, with all that booking it needs loaded."""
    desktop = permissions.require_visible(actor, fetch_one(_TO_BOOK, id=desktop_id))
    if desktop.power is Power.MISSING:
        raise Conflict(f"The virtual machine of {desktop.name} no longer exists on its node.")
    return desktop


def book(
    actor: User, desktop_id: int, span: Span, *, displace: bool = False, wait: bool = False
) -> Booking:
    """Books a desktop for a span, or raises `Refused`.

    `displace` is the actor's consent to displace bookings of lower priority. With `wait`, a request
    for which there is no room joins the waiting list instead of being refused.
    """
    check_span(span)
    try:
        return _reserve_and_create(actor, desktop_id, span, Start.CHOSEN, displace=displace)
    except Refused as refused:
        if not (wait and refused.refusal.code in waiting_list.WORTH_WAITING):
            raise
    return _join_waiting_list(actor, desktop_id, span)


def start_now(
    actor: User,
    desktop_id: int,
    minutes: int,
    *,
    restart: bool = False,
    choice: Choice | None = None,
) -> Booking:
    """Books a desktop from this moment, displacing nobody.

    `restart` is the actor's consent to restart a desktop that is running without a GPU.
    """
    reject({"minutes": number_problem(minutes, 1, LONGEST_START_NOW)})
    now = clock.now().replace(microsecond=0)
    span = Span(now, now + minutes * MINUTE)
    return _reserve_and_create(actor, desktop_id, span, Start.NOW, restart=restart, choice=choice)


def _reserve_and_create(
    actor: User,
    desktop_id: int,
    span: Span,
    start: Start,
    *,
    displace: bool = False,
    restart: bool = False,
    choice: Choice | None = None,
) -> Booking:
    # Displaced and waiting bookings have the first claim on any free seat. They are served once
    # with the solver, and again under the lock in case a seat has been freed since.
    waiting_list.serve_thoroughly(span)
    reserver = SeatReserver(displace=displace)
    try:
        while True:
            with writing():
                waiting_list.serve(span)
                request = Request([bookable(actor, desktop_id)], span, start, choice=choice)
                if reservation := reserver.reserve(request):
                    (booking,) = create(actor, request, reservation)
                    if start is Start.NOW:
                        _require_restart_consent(booking, restart)
                    _notify_owner(actor, booking)
                    break
            reserver.plan()
    except Refused as refused:
        raise with_alternatives(refused, request, actor) from None
    return reloaded(booking)


def change(
    actor: User,
    booking_id: int,
    start: datetime | None,
    end: datetime | None,
    *,
    displace: bool = False,
) -> Booking:
    """Moves, extends or shortens a booking. A start or end of None stays as it is."""
    _, request = _read_change(actor, booking_id, start, end)
    waiting_list.serve_thoroughly(request.span)
    reserver = SeatReserver(displace=displace)
    try:
        while True:
            with writing():
                waiting_list.serve(request.span)
                booking, request = _read_change(actor, booking_id, start, end)
                _check_change(booking, request.span)
                # Giving time back needs no check, even under a rule that has since become stricter.
                if request.start is Start.KEPT and request.span.end <= booking.ends_at:
                    _save_change(actor, booking, request.span, None)
                    break
                if reservation := reserver.reserve(request):
                    _save_change(actor, booking, request.span, reservation)
                    break
            reserver.plan()
    except Refused as refused:
        raise with_alternatives(refused, request, actor) from None
    return reloaded(booking)


def extend(actor: User, booking_id: int, minutes: int) -> Booking:
    reject({"minutes": number_problem(minutes, 1, LONGEST_START_NOW)})
    return change(
        actor, booking_id, None, get_booking(actor, booking_id).ends_at + minutes * MINUTE
    )


def end(actor: User, booking_id: int, reason: str = "") -> None:
    """Cancels a booking that has not begun, or ends a session early. It is safe to repeat."""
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
    """Records the consent to restart a desktop that is running without its booked GPU."""
    with writing():
        booking = get_booking(actor, booking_id)
        _require_open(booking)
        booking.restart_allowed = True
        task_schedule.nudge_desktop(booking.desktop_id)
        events.log(actor, "Allowed a restart to attach the GPU", booking)


def with_alternatives(refused: Refused, request: Request, actor: User) -> Refused:
    """Records a refusal as unmet demand, and adds the times and profiles that would work.

    The search is skipped if the caller holds the write lock, or if no other time could help.
    """
    if is_writing() or refused.refusal.code in (Code.NO_RULE, Code.CAPACITY_UNKNOWN):
        return refused
    request_history.record(request, refused.refusal)
    return alternatives.advised(refused.refusal, request, zone_of(actor))


def _join_waiting_list(actor: User, desktop_id: int, span: Span) -> Booking:
    with writing():
        desktop = bookable(actor, desktop_id)
        waiting_list.check_not_queued(desktop, span)
        request = Request([desktop], span, Start.CHOSEN)
        booking = _add_row(actor, request, desktop, snapshot.rule_of(desktop), ())
        events.log(actor, f"Joined the waiting list for {transitions.describe(booking)}", booking)
        waiting_list.serve(span)
        return booking


def reloaded(booking: Booking) -> Booking:
    """Reads a booking again after a commit, in one query where lazy loading would take seven."""
    (key,) = inspect(booking).identity or ()
    return fetch_one(_IN_FULL, id=key) or booking


def _add_row(
    actor: User, request: Request, desktop: Desktop, rule: RuleTerms, spots: Spots
) -> Booking:
    """Adds the booking's row. A booking that is given no seats goes on the waiting list."""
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


def create(actor: User, request: Request, reservation: Reservation) -> list[Booking]:
    """Saves a booking for each desktop of the request, with the tasks that will start and end it.

    It sends no notice, because a series sends one notice for all of its bookings.
    """
    require_writing()
    made = []
    for desktop, spots in zip(request.desktops, reservation.placements, strict=True):
        made.append(booking := _add_row(actor, request, desktop, reservation.rule, spots))
        task_schedule.plan_new(booking)
        events.log(actor, f"Booked {transitions.describe(booking)}", booking)
    return made


def _require_restart_consent(booking: Booking, restart: bool) -> None:
    if not (restart or booking.desktop.power.is_off):
        raise Conflict(
            "This desktop is running without a GPU, and must be restarted to get one. "
            "Shut it down first, or allow the restart."
        )
    booking.restart_allowed = restart


def _notify_owner(actor: User, booking: Booking) -> None:
    if actor.id == booking.owner_id:
        outbox.confirm(booking)
    else:
        text = f"{actor.display_name} booked {transitions.describe(booking)}, for you."
        events.notify(booking.owner_id, "booked", text, booking)


def _read_change(
    actor: User, booking_id: int, start: datetime | None, end: datetime | None
) -> tuple[Booking, Request]:
    """Returns the booking, and the request for seats at its new time."""
    booking = get_booking(actor, booking_id)
    if booking.course_id:
        raise Conflict("This seat is part of a class, whose teachers set its times.")
    span = Span(start or booking.starts_at, end or booking.ends_at)
    check_span(span)
    how = Start.KEPT if span.start == booking.starts_at else Start.CHOSEN
    return booking, Request([booking.desktop], span, how, booking)


def _check_change(booking: Booking, span: Span) -> None:
    _require_open(booking)
    moved = span.start != booking.starts_at
    if moved and booking.state is BookingState.ACTIVE:
        raise Conflict("This booking has begun, so only its end can change.")
    if not moved and span.end <= clock.now():
        raise Invalid({"end": "The end must be in the future. To stop now, end the booking."})


def _save_change(
    actor: User, booking: Booking, span: Span, reservation: Reservation | None
) -> None:
    """Gives the booking its new time. Without a reservation, it keeps the seats that it has."""
    old, spots = booking.span, booking.spots
    if span == old:
        return
    moved = span.start != old.start
    if reservation:
        booking.rule_id = reservation.rule.id
        transitions.seat_on(booking, reservation.placements[0])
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


def check_span(span: Span) -> None:
    if span.end <= span.start:
        raise Invalid({"end": "The end must be after the start."})


def _require_open(booking: Booking) -> None:
    if booking.state not in HOLDING:
        raise Conflict(f"This booking is {booking.state}, so it cannot be changed.")
    if not booking.is_open or booking.ends_at <= clock.now():
        raise Conflict("This booking is already ending, so it cannot be changed.")
