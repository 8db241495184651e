"""Makes a booking: for a chosen time, from now, or on the waiting list."""

from datetime import datetime, timedelta

from bookables import clock
from bookables.core.admission import RefusalCode, StartKind
from bookables.core.i18n import _
from bookables.core.ledger import Spots
from bookables.core.lifecycle import BookingState
from bookables.core.priorities import RuleTerms
from bookables.core.seat_search import first_floating_start
from bookables.core.spans import MINUTE, Span
from bookables.core.text import number_problem
from bookables.db import db, is_writing, require_writing, writing
from bookables.errors import Conflict, Invalid, Refused, raise_if_invalid
from bookables.models.bookings import Booking
from bookables.models.desktops import Desktop
from bookables.models.people import User
from bookables.services.base import events, outbox, task_schedule
from bookables.services.base.site import zone_of
from bookables.services.bookings import commands, transitions, waiting_list
from bookables.services.bookings.booking_lookup import bookable, reloaded
from bookables.services.bookings.seat_reservation import Reservation, SeatReserver
from bookables.services.capacity import alternatives, gpu_choices, request_history, snapshot
from bookables.services.capacity.seat_request import LaunchChoice, Request

LONGEST_START_NOW = 10_000_000
# Every booking starts and stops a desktop, so shorter ones would keep a node too busy for others.
SHORTEST_BOOKING = MINUTE
# The planner reads a floating booking's whole window whenever that booking is in someone's way.
LONGEST_WINDOW = timedelta(days=31)


def book(
    actor: User,
    desktop_id: int,
    span: Span,
    *,
    profile: str | None = None,
    displace: bool = False,
    wait: bool = False,
    finish_by: datetime | None = None,
    command: str | None = None,
) -> Booking:
    """Books a desktop for a span, or raises `Refused`.

    `profile` names a GPU for this booking, in place of the desktop's usual one. `displace` is the
    actor's consent to displace bookings of lower priority. With `wait`, a request for which there
    is no room joins the waiting list instead of being refused. With `finish_by`, the booking
    floats: it may run later than asked, at the same length, as long as it ends by then. A
    `command` is run in the guest once it is up, and the booking ends when that exits.
    """
    check_span(span, finish_by)
    try:
        return _reserve_and_create(
            actor,
            desktop_id,
            span,
            StartKind.CHOSEN,
            profile,
            displace=displace,
            finish_by=finish_by,
            command=command,
        )
    except Refused as refused:
        if not (wait and refused.refusal.code in waiting_list.WORTH_WAITING):
            raise
    return _join_waiting_list(actor, desktop_id, span, profile, finish_by, command)


def start_now(
    actor: User,
    desktop_id: int,
    minutes: int,
    *,
    profile: str | None = None,
    restart: bool = False,
    choice: LaunchChoice | None = None,
) -> Booking:
    """Books a desktop from this moment, displacing nobody.

    `profile` names a GPU for this booking, in place of the desktop's usual one. `restart` is the
    actor's consent to restart a desktop that is running without a GPU.
    """
    raise_if_invalid({"minutes": number_problem(minutes, 1, LONGEST_START_NOW)})
    now = clock.now().replace(microsecond=0)
    span = Span(now, now + minutes * MINUTE)
    return _reserve_and_create(
        actor, desktop_id, span, StartKind.NOW, profile, restart=restart, choice=choice
    )


def _reserve_and_create(
    actor: User,
    desktop_id: int,
    span: Span,
    start: StartKind,
    profile: str | None,
    *,
    displace: bool = False,
    restart: bool = False,
    choice: LaunchChoice | None = None,
    finish_by: datetime | None = None,
    command: str | None = None,
) -> Booking:
    reserver = SeatReserver(displace=displace)
    try:
        while True:
            with waiting_list.writing_after_queue(Span(span.start, finish_by or span.end)):
                desktop = bookable(actor, desktop_id)
                command = commands.checked(actor, desktop, command)
                gpu = gpu_choices.resource_for(desktop, profile)
                request = Request(
                    [desktop], span, start, choice=choice, gpu=gpu, finish_by=finish_by
                )
                if reservation := reserver.reserve(request):
                    (booking,) = create(actor, request, reservation)
                    if start is StartKind.NOW:
                        _require_restart_consent(booking, restart)
                    _notify_owner(actor, booking)
                    commands.store(actor, booking, command)
                    break
            reserver.plan()
    except Refused as refused:
        raise with_alternatives(refused, request, actor) from None
    return reloaded(booking)


def create(actor: User, request: Request, reservation: Reservation) -> list[Booking]:
    """Saves a booking for each desktop of the request, with the tasks that will start and end it.

    It sends no notice, because a series sends one notice for all of its bookings.
    """
    require_writing()
    made = []
    for desktop, spots in zip(request.desktops, reservation.placements, strict=True):
        made.append(
            booking := _add_row(actor, request, desktop, reservation.rule, spots, reservation.span)
        )
        task_schedule.schedule_new_booking(booking)
        events.log(actor, events.booking_message("booking_event.booked", booking), booking)
    return made


def check_span(span: Span, finish_by: datetime | None = None) -> None:
    if span.end <= span.start:
        raise Invalid({"end": _("The end must be after the start.")})
    if span.length < SHORTEST_BOOKING:
        raise Invalid({"end": _("A booking lasts at least one minute.")})
    if finish_by and finish_by < span.end:
        raise Invalid({"finish_by": _("This leaves too little time for a booking of that length.")})
    if finish_by and finish_by - span.start > LONGEST_WINDOW:
        raise Invalid(
            {
                "finish_by": _(
                    "This can be at most %(days)s days after the start.", days=LONGEST_WINDOW.days
                )
            }
        )


def set_window(booking: Booking, request: Request, rule: RuleTerms) -> None:
    """Lets the booking float in the request's window, or makes it fixed if the request has none."""
    booking.finish_by, booking.floats = request.finish_by, request.window != request.span
    first = first_floating_start(rule, clock.now(), request.span, request.start)
    booking.not_before = min(first, booking.starts_at) if request.finish_by else None


def with_alternatives(refused: Refused, request: Request, actor: User) -> Refused:
    """Records a refusal as unmet demand, and adds the times and profiles that would work.

    The search is skipped if the caller holds the write lock, or if no other time could help.
    """
    if is_writing() or refused.refusal.code in (RefusalCode.NO_RULE, RefusalCode.CAPACITY_UNKNOWN):
        return refused
    advised = alternatives.refusal_with_alternatives(refused.refusal, request, zone_of(actor))
    # Recording takes the write lock, which forgets every loaded row, so it comes last.
    request_history.record_refusal(request, refused.refusal)
    return advised


def _join_waiting_list(
    actor: User,
    desktop_id: int,
    span: Span,
    profile: str | None,
    finish_by: datetime | None,
    command: str | None,
) -> Booking:
    with writing():
        desktop = bookable(actor, desktop_id)
        gpu = gpu_choices.resource_for(desktop, profile)
        request = Request([desktop], span, StartKind.CHOSEN, gpu=gpu, finish_by=finish_by)
        rule = snapshot.rule_of(desktop, resource=gpu)
        if finish_by:
            span = span.starting(first_floating_start(rule, clock.now(), span, request.start))
        waiting_list.check_may_join(desktop, span, gpu)
        booking = _add_row(actor, request, desktop, rule, (), span)
        events.log(actor, events.booking_message("booking_event.waiting", booking), booking)
        commands.store(actor, booking, commands.checked(actor, desktop, command))
        waiting_list.serve(span)
        return booking


def _add_row(
    actor: User, request: Request, desktop: Desktop, rule: RuleTerms, spots: Spots, span: Span
) -> Booking:
    """Adds the booking's row. A booking that is given no seats goes on the waiting list."""
    check_span(request.span)
    booking = Booking(
        desktop=desktop,
        owner_id=desktop.owner_id,
        made_by_id=actor.id,
        resource=request.resource,
        organiser=request.organiser,
        started_now=request.start is StartKind.NOW,
        rule_id=rule.id,
        priority=rule.priority,
        memory_mib=desktop.memory_mib,
        starts_at=span.start,
        ends_at=span.end,
        state=BookingState.CONFIRMED if spots else BookingState.WAITING,
        created_at=clock.now(),
        seats=transitions.new_seats(spots),
    )
    set_window(booking, request, rule)
    db.session.add(booking)
    db.session.flush()
    return booking


def _require_restart_consent(booking: Booking, restart: bool) -> None:
    if not (restart or booking.desktop.power.is_off):
        raise Conflict(
            _(
                "This desktop is running without a GPU, and must be restarted to get one. "
                "Shut it down first, or allow the restart."
            )
        )
    booking.restart_allowed = restart


def _notify_owner(actor: User, booking: Booking) -> None:
    if actor.id == booking.owner_id:
        outbox.queue_confirmation(booking)
    elif booking.floats:
        notice = events.booking_message(
            "booking.floating_for_you", booking, actor=actor.display_name, when=booking.finish_by
        )
        events.notify(booking.owner_id, "booked", notice, booking)
    else:
        notice = events.booking_message("booking.booked_for_you", booking, actor=actor.display_name)
        events.notify(booking.owner_id, "booked", notice, booking)
