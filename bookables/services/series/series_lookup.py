"""Finds a series and its dates, and says what state each date is in."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import ColumnElement, func, select
from sqlalchemy.orm import contains_eager, joinedload, selectinload

from bookables import clock
from bookables.core.i18n import ENGLISH, _, current_language, translate
from bookables.core.lifecycle import HOLDING, QUEUED, BookingState, EndReason
from bookables.core.messages import Message
from bookables.db import db, fetch_all
from bookables.errors import NotFound
from bookables.models.bookings import Booking
from bookables.models.courses import Meeting, Series
from bookables.models.people import User
from bookables.services.base import events, permissions, wording
from bookables.services.people import teaching

UNFINISHED = (*HOLDING, *QUEUED)
ALL_STATES = tuple(BookingState)
_SEATED = (*HOLDING, BookingState.FINISHED)
_NOT_RELEASED = Booking.end_reason.is_(None) | Booking.end_reason.in_(
    [reason for reason in EndReason if not reason.is_early]
)


@dataclass(frozen=True)
class DateSummary:
    """One date of a series, with a summary of its bookings."""

    meeting: Meeting
    # This counts the date's bookings in each state.
    states: Counter[BookingState]
    # How many people have or had a seat, and how many of the seats were not released early.
    people_seated: int = 0
    seats_kept: int = 0

    @property
    def seats(self) -> int:
        """The seats that the date holds or, once it is over, the people who had one."""
        if self.meeting.left_out:
            return 0
        return self.seats_kept if self.is_ahead else self.people_seated

    @property
    def displaced(self) -> int:
        return self.states[BookingState.DISPLACED]

    @property
    def is_ahead(self) -> bool:
        """Says whether the date is still to take place, or is taking place now."""
        return self.state in ("confirmed", "active", "displaced", "empty")

    @property
    def state(self) -> str:
        meeting, states, now = self.meeting, self.states, clock.now()
        if not states:
            # A class that has no students yet holds no seats.
            return "skipped" if meeting.left_out or meeting.ends_at <= now else "empty"
        # A class whose only student has left keeps its dates for the next.
        is_open = meeting.series.course_id and not meeting.left_out and meeting.starts_at > now
        if is_open and set(states) == {BookingState.CANCELLED}:
            return "empty"
        if meeting.left_out or set(states) == {BookingState.CANCELLED}:
            return "cancelled"
        if meeting.ends_at <= now or not any(states[state] for state in UNFINISHED):
            return "finished" if self.people_seated else "missed"
        if not any(states[state] for state in HOLDING):
            return "displaced"
        return "active" if meeting.booked_span.start <= now else "confirmed"


def date_summaries(*conditions: ColumnElement[bool]) -> list[DateSummary]:
    """Returns the dates that meet conditions on `Meeting` and `Series`, earliest first."""
    chosen = select(Meeting).join(Series).where(*conditions)
    seated = Booking.state.in_(_SEATED)
    counting = select(
        Booking.meeting_id,
        func.count(Booking.owner_id.distinct()).filter(seated),
        func.count().filter(seated & _NOT_RELEASED),
        *(func.count().filter(Booking.state == state) for state in ALL_STATES),
    ).where(Booking.meeting_id.in_(chosen.with_only_columns(Meeting.id)))
    counts = {
        key: (+Counter(dict(zip(ALL_STATES, by_state, strict=True))), people, kept)
        for key, people, kept, *by_state in db.session.execute(
            counting.group_by(Booking.meeting_id)
        )
    }
    query = chosen.options(contains_eager(Meeting.series)).order_by(Meeting.starts_at, Meeting.id)
    return [DateSummary(each, *counts.get(each.id, (Counter(), 0, 0))) for each in fetch_all(query)]


def why_left_out(meeting: Meeting) -> str | None:
    """Returns why the date was skipped or cancelled, in the reader's language.

    The stored English can say more than the message, such as which limit refused the date.
    """
    if meeting.message and current_language.get() != ENGLISH:
        return wording.word(meeting.message, meeting.series.zone)
    return meeting.left_out and translate(meeting.left_out)


def same_subject(series: Series) -> ColumnElement[bool]:
    """Returns a condition for this series and, if it is a class's, the class's other series."""
    return Series.course_id == series.course_id if series.course_id else Series.id == series.id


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
    visible = select(User.id).where(permissions.visible_to(actor, User.id))
    if series and db.session.scalar(visible.filter_by(id=_owner_id(series))):
        return series
    raise NotFound(_("There is no such series."))


def _owner_id(series: Series) -> int:
    """Returns for whom a desktop's series was booked. The desktop may have changed hands since."""
    assert series.desktop is not None
    owners = select(Booking.owner_id).join(Booking.meeting).where(Meeting.series_id == series.id)
    return db.session.scalar(owners.limit(1)) or series.desktop.owner_id


def get_meeting(actor: User, meeting_id: int) -> Meeting:
    if meeting := db.session.get(Meeting, meeting_id):
        get_series(actor, meeting.series_id)
        return meeting
    raise NotFound(_("There is no such date."))


def notify_people(
    actor: User | None, series: Series, kind: str, message: Message, owners: set[int]
) -> None:
    """Sends one notice to each of these owners and the class's teachers, except the actor."""
    teachers = {user.id for user in series.course.teachers if user.active} if series.course else ()
    path = events.class_path(series.course_id) if series.course_id else f"/series/{series.id}"
    for user_id in sorted({*owners, *teachers} - {actor.id if actor else 0}):
        events.notify(user_id, kind, message, path=path)
