"""Foresees and takes the seats of many dates. Each date gets all of its seats, or none."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, tzinfo

from sqlalchemy import select

from bookables.core.admission import Code, Situation, broken_limit
from bookables.core.lifecycle import HOLDING
from bookables.core.outlook import Fit, Outlook, foresee
from bookables.core.recurrence import Hours
from bookables.core.spans import MINUTE, Load, Span
from bookables.core.wallclock import AmbiguousTime, ImpossibleTime, say_span
from bookables.db import fetch_all, stop_reading
from bookables.errors import Conflict, Invalid, Refused
from bookables.models.bookings import Booking
from bookables.services.bookings import seat_reservation, waiting_list
from bookables.services.bookings.seat_reservation import SeatReserver
from bookables.services.capacity import request_history
from bookables.services.capacity.seat_request import Request, leaving_out

# About a minute's work, which is as long as anyone waits for a page.
MOST_SEATS = 6000
UNJUDGED = Outlook(Fit.FITS)


@dataclass(frozen=True)
class PlannedDate:
    day: date
    # From the bell. None if the clocks skip or repeat its time.
    span: Span | None
    head_start: int = 0
    outlook: Outlook = UNJUDGED
    meeting_id: int | None = None
    done: bool = False

    @classmethod
    def at(cls, day: date, hours: Hours, zone: tzinfo, closed: Mapping[date, str]) -> "PlannedDate":
        span, outlook = None, UNJUDGED
        try:
            span = hours.on(day, zone)
        except AmbiguousTime as error:
            outlook = Outlook(Fit.AMBIGUOUS, str(error))
        except ImpossibleTime as error:
            outlook = Outlook(Fit.REFUSED, str(error))
        if day in closed:
            outlook = Outlook(Fit.CLOSED, f"The site is closed: {closed[day]}.")
        return cls(day, span, hours.head_start, outlook)

    @property
    def booked_span(self) -> Span:
        assert self.span is not None
        return Span(self.span.start - self.head_start * MINUTE, self.span.end)

    @property
    def key(self) -> str:
        return str(self.meeting_id or self.day)


@dataclass(frozen=True)
class Consent:
    """Which dates to take, and how many bookings each may displace."""

    # By a date's key, as a preview showed them. None leaves the choice to the other two.
    chosen: Mapping[str, int] | None = None
    displace: bool = False
    skip: Collection[date] = ()

    def allowance(self, one: PlannedDate) -> float | None:
        if self.chosen is not None:
            return self.chosen.get(one.key)
        return None if one.day in self.skip else float("inf") if self.displace else 0

    def takes(self, one: PlannedDate) -> bool:
        allowed = self.allowance(one)
        return one.outlook.is_possible and allowed is not None and one.outlook.displaces <= allowed


Ask = Callable[[PlannedDate], Request]
Work = Callable[[PlannedDate, SeatReserver], None]


def check_size(dates: int, desktops: int) -> None:
    if dates * desktops > MOST_SEATS:
        problem = f"That is {dates * desktops:,} seats. Book at most {MOST_SEATS:,} at a time."
        raise Invalid({"last_day": problem})


def spans_of(dates: Sequence[PlannedDate]) -> list[Span]:
    return [one.booked_span for one in dates if one.outlook.is_possible]


def preview(dates: Sequence[PlannedDate], ask: Ask) -> list[PlannedDate]:
    """Takes no lock. Each date is judged as if those before it had been taken."""
    judged: list[PlannedDate] = []
    lifted: list[Booking] = []
    taken: list[Load] = []
    for one in dates:
        if not one.outlook.is_possible:
            judged.append(one)
            continue
        request = ask(one)
        outlook = _judge(request, lifted, taken)
        if outlook.is_possible:
            lifted += request.together
            taken.append((request.span, request.desktops[0].gpu_count))
        judged.append(replace(one, outlook=outlook))
    stop_reading()
    return judged


def carry_out(
    dates: Sequence[PlannedDate], ask: Ask, work: Work, consent: Consent
) -> list[PlannedDate]:
    """Takes previewed dates, each in its own transaction, so that others can book in between."""
    return [_take(one, ask, work, consent) if consent.takes(one) else one for one in dates]


def require_some(dates: Sequence[PlannedDate], consent: Consent) -> None:
    if not any(map(consent.takes, dates)):
        causes = (one.outlook.detail for one in dates if consent.allowance(one) is not None)
        cause = next(filter(None, causes), "Choose at least one date.")
        raise Conflict(f"Nothing was saved. {cause}")


def _take(one: PlannedDate, ask: Ask, work: Work, consent: Consent) -> PlannedDate:
    allowed = consent.allowance(one) or 0

    def in_turn(usher: SeatReserver) -> int:
        waiting_list.serve(one.booked_span)
        work(one, usher)
        if usher.displaced > allowed:
            raise Conflict(f"It would now displace {usher.displaced} bookings.")
        return usher.displaced

    waiting_list.serve_thoroughly(one.booked_span)
    try:
        displaced = SeatReserver(displace=allowed > 0).run(in_turn)
        outlook = Outlook(Fit.DISPLACES if displaced else Fit.FITS, displaces=displaced)
        return replace(one, outlook=outlook, done=True)
    except Conflict as conflict:
        return replace(one, outlook=Outlook(Fit.REFUSED, str(conflict)))
    except Refused as refused:
        request_history.record(ask(one), refused.refusal)
        outlook = _judge(ask(one))
        if outlook.fit is Fit.FITS:
            outlook = Outlook(Fit.REFUSED, refused.refusal.detail)
        return replace(one, outlook=outlook)


def _judge(request: Request, lifted: Sequence[Booking] = (), taken: Sequence[Load] = ()) -> Outlook:
    def widen() -> Situation:
        return leaving_out(seat_reservation.surroundings(request), lifted)

    try:
        situation = leaving_out(request.situation(request.span.widened(MINUTE)), lifted)
        situation = replace(situation, own_use=(*situation.own_use, *taken))
        outlook = foresee(
            situation, request.span, request.start, widen, seat_reservation.solve_alone
        )
    except Refused as refused:
        return Outlook(Fit.REFUSED, refused.refusal.detail)
    if outlook.fit is Fit.REFUSED and (clash := _clash(request, situation)):
        return Outlook(Fit.REFUSED, clash)
    return outlook


def _clash(request: Request, situation: Situation) -> str | None:
    """Names the desktop of a class that is booked already, so that its teacher can act."""
    refusal = broken_limit(situation, request.span, request.start)
    if request.organiser is None or refusal is None or refusal.code is not Code.DESKTOP_BUSY:
        return None
    own = {booking.id for booking in request.together}
    query = select(Booking).where(
        Booking.desktop_id.in_([desktop.id for desktop in request.desktops]),
        Booking.state.in_(HOLDING),
        Booking.ends_at > request.span.start,
        Booking.starts_at < request.span.end,
    )
    other = next((booking for booking in fetch_all(query) if booking.id not in own), None)
    if other is None or other.course_id:
        return "The class is already booked for part of that time."
    return f"{other.desktop.name} is booked for homework, {say_span(other.span, situation.zone)}."
