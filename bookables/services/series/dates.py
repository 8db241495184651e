"""Previews and reserves the seats of many dates. Each date gets all of its seats, or none."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta, tzinfo

from sqlalchemy import select

from bookables import costly_requests
from bookables.core.admission import RefusalCode, Situation, broken_limit
from bookables.core.forecast import Fit, Forecast, forecast_request
from bookables.core.i18n import _, format_number, ngettext
from bookables.core.lifecycle import HOLDING
from bookables.core.recurrence import MeetingHours
from bookables.core.spans import MINUTE, Load, Span
from bookables.core.wallclock import AmbiguousTime, ImpossibleTime, format_minutes, format_span
from bookables.db import fetch_all, stop_reading
from bookables.errors import Conflict, Invalid, Refused
from bookables.models.bookings import Booking
from bookables.services.bookings import seat_reservation, waiting_list
from bookables.services.bookings.seat_reservation import Reservation, SeatReserver
from bookables.services.capacity import floating_bookings, request_history
from bookables.services.capacity.seat_request import Request, without_bookings
from bookables.services.series import closed_days

# Booking this many seats takes about a minute, which is as long as anyone waits for a page.
MOST_SEATS = 6000
NOT_PREVIEWED = Forecast(Fit.FITS)


@dataclass(frozen=True)
class PlannedDate:
    """One date that is asked for, with what the preview or the booking found for it."""

    day: date
    # The span begins at the class's start, after the head start. It is None if a change of the
    # clocks skips or repeats that time.
    span: Span | None
    head_start: int = 0
    forecast: Forecast = NOT_PREVIEWED
    meeting_id: int | None = None
    done: bool = False
    # For a date that is being moved, this is its time before the move.
    moved_from: Span | None = None
    # For a date on a closed day, this is that day's name.
    occasion: str | None = None

    @classmethod
    def at(
        cls, day: date, hours: MeetingHours, zone: tzinfo, closed: Mapping[date, str]
    ) -> "PlannedDate":
        span, forecast = None, NOT_PREVIEWED
        try:
            span = hours.on(day, zone)
        except AmbiguousTime as error:
            forecast = Forecast(Fit.AMBIGUOUS, str(error))
        except ImpossibleTime as error:
            forecast = Forecast(Fit.REFUSED, str(error))
        if occasion := closed.get(closed_days.site_day(span.start) if span else day):
            forecast = Forecast(
                Fit.CLOSED, _("The site is closed: %(occasion)s.", occasion=occasion)
            )
        return cls(day, span, hours.head_start, forecast, occasion=occasion)

    @property
    def booked_span(self) -> Span:
        """The time for which seats are held, which includes the head start."""
        assert self.span is not None
        return Span(self.span.start - self.head_start * MINUTE, self.span.end)

    @property
    def key(self) -> str:
        """Identifies the date in the preview's form."""
        return str(self.meeting_id or self.day)


@dataclass(frozen=True)
class Consent:
    """Says which dates the person agrees to book, and how many bookings each may displace."""

    # For the key of each date ticked in a preview, how many bookings the preview said that it would
    # displace. If this is None, `displace` and `skip` decide.
    chosen: Mapping[str, int] | None = None
    displace: bool = False
    skip: Collection[date] = ()

    def allowance(self, one: PlannedDate) -> float | None:
        """Returns how many bookings the date may displace, or None if it is not wanted."""
        if self.chosen is not None:
            return self.chosen.get(one.key)
        return None if one.day in self.skip else float("inf") if self.displace else 0

    def takes(self, one: PlannedDate) -> bool:
        allowed = self.allowance(one)
        return (
            one.forecast.is_possible and allowed is not None and one.forecast.displaces <= allowed
        )


# Builds a date's request from the rows as they are now.
RequestFor = Callable[[PlannedDate], Request]
# Saves a date's reserved seats, and returns the bookings that hold them.
SaveDate = Callable[[PlannedDate, Request, Reservation], Sequence[Booking]]


def on_days(days: Sequence[date], hours: MeetingHours, zone: tzinfo) -> list[PlannedDate]:
    """Returns a date for each day, and marks those that start on a closed day of the site."""
    # A day in this zone can be up to two days from the site's.
    margin = timedelta(days=2)
    closed = closed_days.between(min(days) - margin, max(days) + margin)
    return [PlannedDate.at(day, hours, zone, closed) for day in days]


def check_size(dates: int, desktops: int) -> None:
    if dates * desktops > MOST_SEATS:
        problem = _(
            "That is %(seats)s seats. Book at most %(most)s at a time.",
            seats=format_number(dates * desktops),
            most=format_number(MOST_SEATS),
        )
        raise Invalid({"last_day": problem})


def spans_of(dates: Sequence[PlannedDate]) -> list[Span]:
    return [one.booked_span for one in dates if one.forecast.is_possible]


def preview(dates: Sequence[PlannedDate], request_for: RequestFor) -> list[PlannedDate]:
    """Judges each date as if those before it had been booked. It takes no lock."""
    costly_requests.admit()
    judged: list[PlannedDate] = []
    moved_away: list[Booking] = []
    taken: list[Load] = []
    for one in dates:
        if not one.forecast.is_possible:
            judged.append(one)
            continue
        request = request_for(one)
        forecast = _judge(request, one.head_start, moved_away, taken)
        if forecast.is_possible:
            moved_away += request.together
            taken.append((request.span, request.desktops[0].gpu_count))
        judged.append(replace(one, forecast=forecast))
    stop_reading()
    return judged


def book_dates(
    dates: Sequence[PlannedDate], request_for: RequestFor, save: SaveDate, consent: Consent
) -> tuple[list[PlannedDate], set[int]]:
    """Books the previewed dates that the consent covers.

    Each date has its own transaction, so that other people can book in between. Returns every
    date with its outcome, and the ids of the people who got a seat.
    """
    results, owner_ids = [], set[int]()
    for one in dates:
        if consent.takes(one):
            try:
                one, owners = _reserve(one, request_for, save, consent.allowance(one) or 0)
                owner_ids |= owners
            except Conflict as conflict:
                one = replace(one, forecast=Forecast(Fit.REFUSED, str(conflict)))
            except Refused as refused:
                one = replace(one, forecast=_explain(refused, request_for(one), one.head_start))
        results.append(one)
    return results, owner_ids


def require_bookable_date(dates: Sequence[PlannedDate], consent: Consent) -> None:
    """Raises `Conflict` unless the consent covers at least one date that can be booked."""
    if not any(map(consent.takes, dates)):
        causes = (one.forecast.detail for one in dates if consent.allowance(one) is not None)
        cause = next(filter(None, causes), _("Choose at least one date."))
        raise Conflict(_("Nothing was saved.") + " " + cause)


def _reserve(
    one: PlannedDate, request_for: RequestFor, save: SaveDate, may_displace: float
) -> tuple[PlannedDate, set[int]]:
    reserver = SeatReserver(displace=may_displace > 0)
    while True:
        with waiting_list.writing_after_queue(one.booked_span):
            request = request_for(one)
            if reservation := reserver.reserve(request):
                if (displaced := reservation.displaced) > may_displace:
                    raise Conflict(
                        ngettext(
                            "It would now displace %(num)s booking.",
                            "It would now displace %(num)s bookings.",
                            displaced,
                        )
                    )
                owner_ids = {booking.owner_id for booking in save(one, request, reservation)}
                forecast = Forecast(Fit.DISPLACES if displaced else Fit.FITS, displaces=displaced)
                return replace(one, forecast=forecast, done=True), owner_ids
        reserver.plan()


def _explain(refused: Refused, request: Request, head_start: int) -> Forecast:
    """Records a refused date as unmet demand, and words it as a new preview would."""
    request_history.record_refusal(request, refused.refusal)
    forecast = _judge(request, head_start)
    return Forecast(Fit.REFUSED, refused.refusal.detail) if forecast.fit is Fit.FITS else forecast


def _judge(
    request: Request,
    head_start: int,
    moved_away: Sequence[Booking] = (),
    taken: Sequence[Load] = (),
) -> Forecast:
    """Predicts what would happen to one date's request.

    The preview's earlier dates have freed the seats of `moved_away`, and booked the desktops for
    `taken`.
    """

    if request.gives_time_back:
        return Forecast(Fit.FITS)

    def after_earlier_dates(situation: Situation) -> Situation:
        situation = without_bookings(situation, moved_away)
        return replace(
            situation,
            owner_bookings=(*situation.owner_bookings, *taken),
            desktop_spans=(*situation.desktop_spans, *(span for span, _gpus in taken)),
        )

    def widen() -> Situation:
        return after_earlier_dates(seat_reservation.read_surroundings(request))

    try:
        near = request.situation(request.span.widened(MINUTE))
        situation = after_earlier_dates(floating_bookings.added_to(near, request.changing))
        forecast = forecast_request(
            situation, request.span, request.start, widen, seat_reservation.solve_one_at_a_time
        )
    except Refused as refused:
        return Forecast(Fit.REFUSED, refused.refusal.detail)
    if forecast.fit is Fit.REFUSED and (clash := _clash(request, situation)):
        return Forecast(Fit.REFUSED, clash)
    if forecast.fit is Fit.REFUSED and (
        advice := _head_start_advice(request, situation, head_start)
    ):
        return Forecast(Fit.REFUSED, f"{forecast.detail} {advice}")
    return forecast


def _head_start_advice(request: Request, situation: Situation, head_start: int) -> str | None:
    """Names the head start if it counts toward the limit that refuses the date."""
    refusal = broken_limit(situation, request.span, request.start) if head_start else None
    length = format_minutes(head_start)
    if refusal and refusal.code is RefusalCode.FORBID_TIME:
        return _(
            "The booking begins with the head start, %(length)s earlier than the time given.",
            length=length,
        )
    if refusal and refusal.code is RefusalCode.MAX_TIME:
        over = format_minutes(request.span.minutes - situation.rule.max_time)
        return _(
            "That includes the head start of %(length)s. Make the whole %(over)s shorter.",
            length=length,
            over=over,
        )
    return None


def _clash(request: Request, situation: Situation) -> str | None:
    """Names the class's desktop that is already booked then, so that its teacher can act."""
    refusal = broken_limit(situation, request.span, request.start)
    if request.organiser is None or refusal is None or refusal.code is not RefusalCode.DESKTOP_BUSY:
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
        return _("The class is already booked for part of that time.")
    when = format_span(other.span, situation.zone, situation.now)
    return _("%(desktop)s is booked for homework, %(when)s.", desktop=other.desktop.name, when=when)
