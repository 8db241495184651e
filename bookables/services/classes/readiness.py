"""Before each class: whether every seat can really start, while there is time to act."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta

from sqlalchemy import select

from bookables import clock
from bookables.core.lifecycle import BookingState
from bookables.core.recurrence import LONGEST_HEAD_START
from bookables.core.spans import MINUTE
from bookables.core.wallclock import say_span
from bookables.db import fetch_all, stop_reading, writing
from bookables.errors import Conflict
from bookables.models.bookings import Booking
from bookables.models.courses import Meeting, Series
from bookables.models.desktops import Power
from bookables.models.people import User
from bookables.models.tasks import Task, TaskKind
from bookables.services.base import events, task_schedule
from bookables.services.series import series_lookup

# Before the bookings begin.
LEADS = (timedelta(hours=24), timedelta(hours=2), timedelta(minutes=20))
# How long an alert waits for the other hosts' answers, so that it can be one message.
PATIENCE = 2 * MINUTE
_NOT_BEGUN = (BookingState.CONFIRMED, BookingState.DISPLACED)


def run_due_checks() -> None:
    """The scheduler's pass. It asks the hosts at each lead, and reads the rest every time."""
    now = clock.now()
    horizon = now + LEADS[0] + LONGEST_HEAD_START * MINUTE
    near = (
        select(Meeting)
        .join(Series)
        .where(
            Series.course_id.is_not(None),
            Meeting.left_out.is_(None),
            Meeting.starts_at > now,
            Meeting.starts_at <= horizon,
        )
    )
    for meeting in fetch_all(near):
        if _is_due(meeting, now):
            with writing():
                if _is_due(meeting, now):
                    _ask_hosts(meeting)
        elif meeting.checked_at and _news(meeting):
            with writing():
                _alert(meeting)
    stop_reading()


def check_now(actor: User, meeting_id: int) -> None:
    with writing():
        meeting = series_lookup.get_meeting(actor, meeting_id)
        if not (meeting.series.course_id and series_lookup.bookings_of(meeting, _NOT_BEGUN)):
            raise Conflict("This date has no seats that are still to start.")
        _ask_hosts(meeting)


def is_checking(meeting: Meeting) -> bool:
    """A host that does not answer is a finding, and is not waited for."""
    unanswered = (task for task in _asked(meeting) if not (task.note or task.error))
    return any(not (task.node and task.node.error) for task in unanswered)


def problem_of(booking: Booking) -> str | None:
    """What would keep a seat from starting, as far as is known."""
    if booking.state is BookingState.DISPLACED:
        return "The seat was displaced. It comes back by itself if one frees up."
    if booking.state is not BookingState.CONFIRMED:
        return None
    node, desktop = booking.node, booking.desktop
    if node.error:
        return f"The machine {node.name} is not answering."
    for card in (seat.card for seat in booking.seats):
        if not card.usable:
            return f"{card.label} on {node.name} is out of service. {card.obstacle or ''}".strip()
    if desktop.power is Power.MISSING:
        return "The virtual machine no longer exists on its host."
    return booking.defect


def _is_due(meeting: Meeting, now: datetime) -> bool:
    moments = (meeting.booked_span.start - lead for lead in LEADS)
    checked = meeting.checked_at
    return any(moment <= now and (checked is None or checked < moment) for moment in moments)


def _asked(meeting: Meeting) -> Sequence[Task]:
    seats = select(Booking.id).filter_by(meeting_id=meeting.id)
    return task_schedule.pending(Task.booking_id.in_(seats), Task.kind == TaskKind.CHECK_SEAT)


def _ask_hosts(meeting: Meeting) -> None:
    meeting.checked_at = clock.now()
    for booking in series_lookup.bookings_of(meeting, (BookingState.CONFIRMED,)):
        task_schedule.bring_forward(booking, TaskKind.CHECK_SEAT)
        for task in task_schedule.steps_left(booking, TaskKind.CHECK_SEAT):
            task.node_id = booking.desktop.node_id


def _news(meeting: Meeting) -> dict[str, list[Booking]]:
    """The seats with each problem that nobody has been told of."""
    assert meeting.checked_at is not None
    if clock.now() < meeting.checked_at + PATIENCE and is_checking(meeting):
        return {}
    found = defaultdict(list)
    for booking in series_lookup.bookings_of(meeting, _NOT_BEGUN):
        problem = problem_of(booking)
        if problem and f"{booking.id} {problem}" not in meeting.alerted:
            found[problem].append(booking)
    return found


def _alert(meeting: Meeting) -> None:
    course, news = meeting.series.course, _news(meeting)
    if not (course and news):
        return
    told = [f"{booking.id} {problem}" for problem, seats in news.items() for booking in seats]
    meeting.alerted = [*meeting.alerted, *told]
    seats = "1 seat" if len(told) == 1 else f"{len(told)} seats"
    when = say_span(meeting.span, meeting.series.zone)
    causes = " ".join(f"{_names(bookings)}: {problem}" for problem, bookings in news.items())
    text = f"{course.name}, {when}: {seats} may not start. {causes}"
    events.notify_admins("failure", text)
    for teacher in course.teachers:
        if teacher.active and not teacher.is_admin:
            events.notify(teacher.id, "failure", text)


def _names(bookings: Sequence[Booking]) -> str:
    names = ", ".join(booking.desktop.name for booking in bookings[:3])
    return names if len(bookings) <= 3 else f"{names} and {len(bookings) - 3} more"
