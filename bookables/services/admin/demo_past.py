"""Makes up terms and months of finished sessions, so that a new demo's report has figures."""

import random
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import UTC, date, datetime, time, timedelta

from sqlalchemy import select

from bookables import clock
from bookables.core.lifecycle import BookingState, EndReason
from bookables.core.recurrence import MeetingHours
from bookables.core.spans import MINUTE, Span
from bookables.db import db, fetch_all, writing
from bookables.models.bookings import Booking, GpuSession, Seat
from bookables.models.courses import Course, Meeting, Series
from bookables.models.desktops import Desktop
from bookables.models.hardware import CardProfile
from bookables.models.people import User
from bookables.services.base.site import get_site
from bookables.services.monitoring import terms
from bookables.services.priorities import rules

DAYS = 185
CLASS_DAYS = 14
# How busy each month is, from January.
SEASONS = (0.7, 0.5, 0.7, 0.8, 1.0, 0.8, 0.3, 0.15, 0.5, 0.75, 0.95, 0.8)

# For each profile: the share of its desktops that are booked on a weekday, and their start hours.
Patterns = Mapping[str, tuple[float, Sequence[int]]]


def add_terms() -> None:
    today = _today()
    for year in range(today.year - 2, today.year + 1):
        for draft in (
            terms.TermDraft(f"Spring {year}", date(year, 2, 1), date(year, 6, 30)),
            terms.TermDraft(f"Summer {year}", date(year, 7, 1), date(year, 8, 31)),
            terms.TermDraft(f"Autumn {year}", date(year, 9, 1), date(year + 1, 1, 31)),
        ):
            if draft.last_day >= today - timedelta(days=DAYS):
                terms.save_term(None, None, draft)


def add_sessions(patterns: Patterns, weekdays: Collection[int], hours: MeetingHours) -> None:
    """Adds the past sessions of people's own desktops, and the last few dates of the class."""
    generator = random.Random(0)
    with writing():
        for desktop in fetch_all(select(Desktop).filter_by(course_id=None).order_by(Desktop.id)):
            share, starts = patterns.get(desktop.resource.profile, (0.0, (9,)))
            hour = starts[desktop.id % len(starts)]
            length = timedelta(hours=4 if "48Q" in desktop.resource.profile else 2)
            days = [
                day
                for day in _past_days(DAYS)
                if day.weekday() < 5 and generator.random() < share * SEASONS[day.month - 1]
            ]
            spans = [Span(start := _at(day, time(hour)), start + length) for day in days]
            _add_finished(desktop, desktop.owner, dict.fromkeys(spans), generator)
        for course in fetch_all(select(Course)):
            series = Series(course=course, timezone=get_site().timezone)
            meetings = [
                Meeting(series=series, starts_at=_at(day, hours.start), ends_at=_at(day, hours.end))
                for day in _past_days(CLASS_DAYS)
                if day.weekday() in weekdays
            ]
            db.session.add_all(meetings)
            for desktop in fetch_all(select(Desktop).filter_by(course_id=course.id)):
                _add_finished(desktop, course.teacher, {m.span: m for m in meetings}, generator)


def _add_finished(
    desktop: Desktop, booker: User, spans: Mapping[Span, Meeting | None], generator: random.Random
) -> None:
    rule = rules.rule_for(booker, desktop.resource)
    offering = select(CardProfile.card_id).filter_by(profile=desktop.resource.profile, enabled=True)
    card_id = db.session.scalar(offering.order_by(CardProfile.card_id))
    if rule is None or card_id is None:
        return
    for span, meeting in spans.items():
        # A few people miss their booking.
        came = generator.random() < 0.92
        booking = Booking(
            desktop_id=desktop.id,
            owner_id=desktop.owner_id,
            made_by_id=booker.id,
            organiser_id=booker.id if meeting else None,
            course_id=desktop.course_id,
            meeting=meeting,
            resource_id=desktop.resource_id,
            rule_id=rule.id,
            priority=rule.priority,
            memory_mib=desktop.memory_mib,
            starts_at=span.start,
            ends_at=span.end,
            state=BookingState.FINISHED if came else BookingState.MISSED,
            created_at=span.start - timedelta(days=2),
            seats=[Seat(card_id=card_id)],
        )
        if came:
            used = Span(span.start, span.end - generator.randint(0, 2) * MINUTE)
            seconds = int(used.length.total_seconds())
            booking.end_reason, booking.claimed_at = EndReason.TIME_UP, span.start
            booking.session = GpuSession(
                started_at=used.start,
                ended_at=used.end,
                end_reason=EndReason.TIME_UP,
                gpu_seconds=seconds,
                busy_seconds=int(seconds * generator.uniform(0.3, 0.9)),
            )
        db.session.add(booking)


def _today() -> date:
    return clock.now().astimezone(get_site().zone).date()


def _past_days(count: int) -> Iterator[date]:
    # Yesterday is left out, since its last session could run into today.
    return (_today() - timedelta(days=ago) for ago in range(count, 1, -1))


def _at(day: date, time_of_day: time) -> datetime:
    return datetime.combine(day, time_of_day, get_site().zone).astimezone(UTC)
