"""Checks before each class that every seat can start, while there is still time to act."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta

from sqlalchemy import select

from bookables import clock
from bookables.core.i18n import _, translate
from bookables.core.lifecycle import BookingState
from bookables.core.messages import Message
from bookables.core.recurrence import MAX_HEAD_START
from bookables.core.spans import MINUTE
from bookables.db import db, fetch_all, stop_reading, writing
from bookables.errors import Conflict
from bookables.models.bookings import Booking
from bookables.models.courses import Meeting, Series
from bookables.models.desktops import Power
from bookables.models.people import User
from bookables.models.set_aside import Duty
from bookables.models.tasks import Task, TaskKind
from bookables.services.base import events, isolation, task_schedule, wording
from bookables.services.base.site import get_site
from bookables.services.series import series_lookup

# The seats are checked this long before their bookings begin.
LEADS = (timedelta(hours=24), timedelta(hours=2), timedelta(minutes=20))
# An alert waits this long for the other nodes' answers, so that it can be one message.
ALERT_DELAY = 2 * MINUTE
_NOT_BEGUN = (BookingState.CONFIRMED, BookingState.DISPLACED)


def run_due_checks() -> None:
    """Schedules the checks that are due, and alerts the teachers and admins to new problems.

    The scheduler calls this regularly. Nodes are asked only at the `LEADS`, but a problem that
    shows in the database is reported whenever it appears.
    """
    now = clock.now()
    horizon = now + LEADS[0] + MAX_HEAD_START * MINUTE
    near = (
        select(Meeting.id)
        .join(Series)
        .where(
            Series.course_id.is_not(None),
            Meeting.left_out.is_(None),
            Meeting.starts_at > now,
            Meeting.starts_at <= horizon,
        )
    )
    isolation.for_each(Duty.CHECK_CLASSES, fetch_all(near), _check_if_due)
    stop_reading()


def _check_if_due(meeting_id: int) -> None:
    meeting, now = db.session.get_one(Meeting, meeting_id), clock.now()
    if _is_due(meeting, now):
        with writing():
            if _is_due(meeting, now):
                _schedule_checks(meeting)
    elif meeting.checked_at and _new_problems(meeting):
        with writing():
            _alert(meeting)


def check_now(actor: User, meeting_id: int) -> None:
    with writing():
        meeting = series_lookup.get_meeting(actor, meeting_id)
        if not (meeting.series.course_id and series_lookup.bookings_of(meeting, _NOT_BEGUN)):
            raise Conflict(_("This date has no seats that are still to start."))
        _schedule_checks(meeting)


def is_checking(meeting: Meeting) -> bool:
    """Says whether answers are still expected. An unreachable node is not waited for."""
    unanswered = (task for task in _pending_checks(meeting) if not (task.note or task.error))
    return any(not (task.node and task.node.error) for task in unanswered)


def problem_of(booking: Booking) -> str | None:
    """Returns what would keep this seat from starting, if anything is known to."""
    problem = _problem(booking)
    if isinstance(problem, Message):
        return wording.word(problem, get_site().zone)
    return problem and translate(problem)


def _problem(booking: Booking) -> Message | str | None:
    if booking.state is BookingState.DISPLACED:
        return Message("class.problem_displaced")
    if booking.state is not BookingState.CONFIRMED:
        return None
    node, desktop = booking.node, booking.desktop
    if node.error:
        return Message("class.problem_node", node=node.name)
    for card in (seat.card for seat in booking.seats):
        if not card.usable:
            return Message(
                "class.problem_card", card=card.label, node=node.name, cause=card.obstacle
            )
    if desktop.power is Power.MISSING:
        return Message("class.problem_domain")
    return booking.defect


def _is_due(meeting: Meeting, now: datetime) -> bool:
    moments = (meeting.booked_span.start - lead for lead in LEADS)
    checked = meeting.checked_at
    return any(moment <= now and (checked is None or checked < moment) for moment in moments)


def _pending_checks(meeting: Meeting) -> Sequence[Task]:
    seats = select(Booking.id).filter_by(meeting_id=meeting.id)
    return task_schedule.pending_tasks(Task.booking_id.in_(seats), Task.kind == TaskKind.CHECK_SEAT)


def _schedule_checks(meeting: Meeting) -> None:
    meeting.checked_at = clock.now()
    for booking in series_lookup.bookings_of(meeting, (BookingState.CONFIRMED,)):
        task_schedule.bring_forward(booking, TaskKind.CHECK_SEAT)
        for task in task_schedule.pending_tasks_of(booking, TaskKind.CHECK_SEAT):
            task.node_id = booking.desktop.node_id


def _new_problems(meeting: Meeting) -> dict[str, list[Booking]]:
    """Returns each problem that nobody has been told of yet, with the seats that have it."""
    assert meeting.checked_at is not None
    if clock.now() < meeting.checked_at + ALERT_DELAY and is_checking(meeting):
        return {}
    found = defaultdict(list)
    for booking in series_lookup.bookings_of(meeting, _NOT_BEGUN):
        problem = problem_of(booking)
        if problem and f"{booking.id} {problem}" not in meeting.alerted:
            found[problem].append(booking)
    return found


def _alert(meeting: Meeting) -> None:
    course, problems = meeting.series.course, _new_problems(meeting)
    if not (course and problems):
        return
    told = [f"{booking.id} {problem}" for problem, seats in problems.items() for booking in seats]
    meeting.alerted = [*meeting.alerted, *told]
    causes, path = [_describe(seats) for seats in problems.values()], events.class_path(course.id)
    alert = Message(
        "class.not_ready", course=course.name, span=meeting.span, count=len(told), problems=causes
    )
    events.notify_admins("failure", alert, path=path)
    for teacher in course.teachers:
        if teacher.active and not teacher.is_admin:
            events.notify(teacher.id, "failure", alert, path=path)


def _describe(bookings: Sequence[Booking]) -> Message:
    """Names the first desktops of these bookings, and the problem that they all have."""
    names, more = [booking.desktop.name for booking in bookings[:3]], len(bookings[3:])
    key = "class.many_seats_with_problem" if more else "class.seats_with_problem"
    return Message(key, desktops=names, more=more, problem=_problem(bookings[0]))
