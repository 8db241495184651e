"""Finds a series and its dates, and says what state each date is in."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import ColumnElement, func, select
from sqlalchemy.orm import contains_eager, joinedload, selectinload

from bookables import clock
from bookables.core.lifecycle import HOLDING, QUEUED, BookingState
from bookables.db import db, fetch_all
from bookables.errors import NotFound
from bookables.models.bookings import Booking
from bookables.models.courses import Meeting, Series
from bookables.models.desktops import Desktop
from bookables.models.people import User
from bookables.services.base import events, permissions
from bookables.services.people import teaching

UNFINISHED = (*HOLDING, *QUEUED)
ALL_STATES = tuple(BookingState)


@dataclass(frozen=True)
class DateSummary:
    """One date of a series, with a summary of its bookings."""

    meeting: Meeting
    # This counts the date's bookings in each state.
    states: Counter[BookingState]

    @property
    def seats(self) -> int:
        return sum(self.states[state] for state in (*HOLDING, BookingState.FINISHED))

    @property
    def displaced(self) -> int:
        return self.states[BookingState.DISPLACED]

    @property
    def is_ahead(self) -> bool:
        """Says whether the date is still to take place, or is taking place now."""
        return self.state in ("confirmed", "active", "displaced")

    @property
    def state(self) -> str:
        meeting, states, now = self.meeting, self.states, clock.now()
        if not states:
            return "skipped"
        if meeting.left_out or set(states) == {BookingState.CANCELLED}:
            return "cancelled"
        if meeting.ends_at <= now or not any(states[state] for state in UNFINISHED):
            return "finished" if self.seats else "missed"
        if not self.seats:
            return "displaced"
        return "active" if meeting.booked_span.start <= now else "confirmed"


def date_summaries(*conditions: ColumnElement[bool]) -> list[DateSummary]:
    """Returns the dates that meet conditions on `Meeting` and `Series`, earliest first."""
    chosen = select(Meeting).join(Series).where(*conditions)
    counting = select(Booking.meeting_id, Booking.state, func.count()).where(
        Booking.meeting_id.in_(chosen.with_only_columns(Meeting.id))
    )
    states: dict[int | None, Counter[BookingState]] = defaultdict(Counter)
    for key, state, count in db.session.execute(
        counting.group_by(Booking.meeting_id, Booking.state)
    ):
        states[key][state] = count
    query = chosen.options(contains_eager(Meeting.series)).order_by(Meeting.starts_at, Meeting.id)
    return [DateSummary(meeting, states[meeting.id]) for meeting in fetch_all(query)]


def summary_of(meeting: Meeting) -> DateSummary:
    return date_summaries(Meeting.id == meeting.id)[0]


def bookings_of(meeting: Meeting, states: Sequence[BookingState] = UNFINISHED) -> Sequence[Booking]:
    query = select(Booking).where(Booking.meeting_id == meeting.id, Booking.state.in_(states))
    related = (joinedload(Booking.desktop), selectinload(Booking.seats))
    return fetch_all(query.options(*related).order_by(Booking.id))


def get_series(actor: User, series_id: int) -> Series:
    """Returns the series if the actor may change it, and raises `NotFound` otherwise."""
    series = db.session.get(Series, series_id)
    if series and series.course_id:
        teaching.get_taught_course(actor, series.course_id, changing=False)
        return series
    visible = select(Desktop.id).where(permissions.visible_to(actor, Desktop.owner_id))
    if series and db.session.scalar(visible.filter_by(id=series.desktop_id)):
        return series
    raise NotFound("There is no such series.")


def get_meeting(actor: User, meeting_id: int) -> Meeting:
    if meeting := db.session.get(Meeting, meeting_id):
        get_series(actor, meeting.series_id)
        return meeting
    raise NotFound("There is no such date.")


def notify_people(
    actor: User | None, series: Series, kind: str, text: str, owners: set[int]
) -> None:
    """Sends one notice to each of these owners and the class's teachers, except the actor."""
    teachers = {user.id for user in series.course.teachers if user.active} if series.course else ()
    for user_id in sorted({*owners, *teachers} - {actor.id if actor else 0}):
        events.notify(user_id, kind, text)
