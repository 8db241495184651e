"""Creating, changing and ending bookings: the one path by which capacity is taken."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime

from sqlalchemy import Select, select
from sqlalchemy.orm import joinedload

from bookables import clock
from bookables.core.admission import SEARCH_REACH, Code, Refusal, Start, judge, nearest_fit
from bookables.core.lifecycle import HOLDING, BookingState, EndReason
from bookables.core.placement import Placement
from bookables.core.priorities import RuleTerms
from bookables.core.spans import MINUTE, Span
from bookables.core.text import number_problem, text_problem
from bookables.core.wallclock import say_span
from bookables.db import db, is_writing, writing
from bookables.errors import Conflict, Invalid, NotFound, Refused, reject
from bookables.models.bookings import Booking
from bookables.models.desktops import Desktop, Power
from bookables.models.people import User
from bookables.services import access, agenda, capacity, desktops, life, records
from bookables.services.site import zone_of

LONGEST_START_NOW = 10_000_000


def visible(actor: User) -> Select[Booking]:
    query = select(Booking).where(access.within_reach(actor, Booking.owner_id))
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
        Booking.state.in_((*HOLDING, BookingState.FINISHED)),
    )
    return db.session.scalars(query.order_by(Booking.starts_at)).all()


def book(actor: User, desktop_id: int, span: Span) -> Booking:
    _check_span(span)
    with _advising(actor, desktop_id, span), writing():
        return _create(actor, desktops.get_desktop(actor, desktop_id), span, Start.CHOSEN)


def start_now(actor: User, desktop_id: int, minutes: int, *, restart: bool = False) -> Booking:
    reject({"minutes": number_problem(minutes, 1, LONGEST_START_NOW)})
    now = clock.now().replace(microsecond=0)
    span = Span(now, now + minutes * MINUTE)
    with _advising(actor, desktop_id, span), writing():
        desktop = desktops.get_desktop(actor, desktop_id)
        booking = _create(actor, desktop, span, Start.NOW)
        if not (restart or desktop.power.is_off):
            raise Conflict(
                "This desktop is running without a GPU, and must be restarted to get one. "
                "Shut it down first, or allow the restart."
            )
        booking.restart_allowed = restart
        return booking


def change(actor: User, booking_id: int, start: datetime | None, end: datetime | None) -> Booking:
    """Moves, extends or shortens a booking. None keeps that end of it."""
    booking = get_booking(actor, booking_id)
    asked = Span(start or booking.starts_at, end or booking.ends_at)
    with _advising(actor, booking.desktop_id, asked, booking), writing():
        _respan(actor, booking, Span(start or booking.starts_at, end or booking.ends_at))
    return booking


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
        if booking.is_open:
            life.end(actor, booking, reason)
        elif booking.state in (BookingState.FINISHED, BookingState.MISSED) and (
            booking.end_reason is not EndReason.ENDED_EARLY
        ):
            raise Conflict("This booking is already over.")


def allow_restart(actor: User, booking_id: int) -> None:
    with writing():
        booking = get_booking(actor, booking_id)
        _require_open(booking)
        booking.restart_allowed = True
        agenda.nudge_desktop(booking.desktop_id)
        records.log(actor, "Allowed a restart to attach the GPU", booking)


def _create(actor: User, desktop: Desktop, span: Span, start: Start) -> Booking:
    rule, placement = _admit(desktop, span, start)
    if desktop.power is Power.MISSING:
        raise Conflict("This desktop's virtual machine no longer exists on its host.")
    booking = Booking(
        desktop=desktop,
        owner_id=desktop.owner_id,
        made_by_id=actor.id,
        resource_id=desktop.resource_id,
        rule_id=rule.id,
        priority=rule.priority,
        memory_mib=desktop.memory_mib,
        starts_at=span.start,
        ends_at=span.end,
        state=BookingState.CONFIRMED,
        started_now=start is Start.NOW,
        created_at=clock.now(),
    )
    db.session.add(booking)
    life.seat_on(booking, placement.card_ids)
    agenda.plan_opening(booking)
    agenda.plan_closing(booking)
    records.log(actor, f"Booked {life.describe(booking)}", booking)
    return booking


def _respan(actor: User, booking: Booking, span: Span) -> None:
    _check_span(span)
    _require_open(booking)
    old, cards = booking.span, booking.card_ids
    if span == old:
        return
    moved = span.start != old.start
    if moved and booking.state is BookingState.ACTIVE:
        raise Conflict("This booking has begun, so only its end can change.")
    if not moved and span.end <= clock.now():
        raise Invalid({"end": "The end must be in the future. To stop now, end the booking."})
    # Giving time back needs no check, even under a rule that has since become stricter.
    if moved or span.end > old.end:
        start = Start.CHOSEN if moved else Start.KEPT
        rule, placement = _admit(booking.desktop, span, start, booking)
        booking.rule_id = rule.id
        life.seat_on(booking, placement.card_ids)
    booking.starts_at, booking.ends_at = span.start, span.end
    if moved or cards != booking.card_ids:
        agenda.retire(booking, booking.kept_devices)
        agenda.plan_opening(booking)
    agenda.plan_closing(booking)
    agenda.nudge_desktop(booking.desktop_id)
    zone = zone_of(booking.owner)
    verb = "Moved" if moved else "Extended" if span.end > old.end else "Shortened"
    changes = {"time": [say_span(old, zone), say_span(span, zone)]}
    records.log(actor, f"{verb} the booking of {booking.desktop.name}", booking, changes)
    if actor.id != booking.owner_id:
        text = f"{actor.display_name} changed your booking to {life.describe(booking)}."
        records.notify(booking.owner_id, "changed", text, booking)


def _admit(
    desktop: Desktop, span: Span, start: Start, changing: Booking | None = None
) -> tuple[RuleTerms, Placement]:
    situation = capacity.load_situation(desktop, span, changing)
    # A desktop keeps running across back-to-back bookings only on the same cards.
    kin = [*life.neighbours(desktop.id, span), *filter(None, [changing])]
    demand = replace(situation.demand, preferred=kin[0].card_ids if kin else ())
    if changing and changing.state is BookingState.ACTIVE:
        demand = replace(demand, card_ids=demand.card_ids & set(changing.card_ids))
    verdict = judge(replace(situation, demand=demand), span, start)
    if isinstance(verdict, Refusal):
        raise Refused(verdict)
    if changing and changing.state is BookingState.ACTIVE and verdict.card_ids != changing.card_ids:
        raise Refused(Refusal(Code.NO_CAPACITY, "Someone else has booked this GPU then."))
    return situation.rule, verdict


@contextmanager
def _advising(
    actor: User, desktop_id: int, asked: Span, changing: Booking | None = None
) -> Iterator[None]:
    """Adds the nearest time that would work to a refusal, after the lock is released."""
    try:
        yield
    except Refused as refused:
        if is_writing() or refused.refusal.code in (Code.NO_RULE, Code.CAPACITY_UNKNOWN):
            raise
        desktop = desktops.get_desktop(actor, desktop_id)
        if changing and changing.starts_at == asked.start:
            nearest = _longest_extension(changing, asked)
            none = "It cannot be extended."
        else:
            nearest = _nearest(desktop, asked, changing)
            none = f"No other time within {SEARCH_REACH.days} days would work."
        words = nearest and f"The nearest time that works is {say_span(nearest, zone_of(actor))}."
        raise Refused(refused.refusal, words or none, nearest) from None


def _nearest(desktop: Desktop, asked: Span, changing: Booking | None) -> Span | None:
    rule = capacity.rule_of(desktop)
    aim = max(asked.start, rule.earliest_start(clock.now()))
    window = Span(aim, aim + min(asked.length, rule.max_time * MINUTE)).widened(SEARCH_REACH)
    return nearest_fit(capacity.load_situation(desktop, window, changing), asked)


def _longest_extension(booking: Booking, asked: Span) -> Span | None:
    """By halving: what fits until some end also fits until any earlier one."""
    fits, fails = 0, -((booking.ends_at - asked.end) // MINUTE)
    while fails - fits > 1:
        middle = (fits + fails) // 2
        try:
            span = Span(booking.starts_at, booking.ends_at + middle * MINUTE)
            _admit(booking.desktop, span, Start.KEPT, booking)
            fits = middle
        except Refused:
            fails = middle
    return Span(booking.starts_at, booking.ends_at + fits * MINUTE) if fits else None


def _check_span(span: Span) -> None:
    if span.end <= span.start:
        raise Invalid({"end": "The end must be after the start."})


def _require_open(booking: Booking) -> None:
    if booking.state not in HOLDING:
        raise Conflict(f"This booking is {booking.state}, so it cannot be changed.")
    if not booking.is_open or booking.ends_at <= clock.now():
        raise Conflict("This booking is already ending, so it cannot be changed.")
