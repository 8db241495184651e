"""Notices when the server's clock is set back, and corrects the times that then lie in the future.

The booked times of the future are right as they are, and come when the clock reaches them. But a
stored time that means "when this last happened" or "a little later" would hold its work up for as
long as the clock went back. A new column of that kind belongs in `_latest_possible`.
"""

import logging
from datetime import datetime, timedelta

from sqlalchemy import delete, func, select, update
from sqlalchemy.orm import InstrumentedAttribute

from bookables import clock
from bookables.core.lifecycle import BookingState
from bookables.core.messages import Message
from bookables.db import db, fetch_all, fetch_rows, writing
from bookables.models.app_tickets import AppTicket
from bookables.models.bookings import Booking
from bookables.models.courses import Meeting
from bookables.models.deliveries import Delivery, DeliveryState
from bookables.models.desktops import Desktop
from bookables.models.devices import DeviceState, GpuDevice
from bookables.models.fleets import ClusterNode, Fleet
from bookables.models.hardware import Agent, Card, Node
from bookables.models.people import SignInAttempt
from bookables.models.samples import CardSample, SessionSample
from bookables.models.self_tests import CardTest
from bookables.models.set_aside import Duty
from bookables.models.tasks import Heartbeat, Task, TaskKind, TaskState
from bookables.models.visits import ConsoleVisit
from bookables.services.base import events, isolation, task_schedule
from bookables.services.bookings import transitions
from bookables.services.notifications import deliveries
from bookables.services.resources import clusters
from bookables.services.scheduler import dispatch

log = logging.getLogger(__name__)

# A smaller step holds nothing up for long, and may be only the difference between two servers.
SMALLEST_STEP = timedelta(seconds=5)
# After a larger step the clock is probably wrong now, so sessions and readings keep their times.
LARGEST_TRUSTED_STEP = timedelta(days=1)
# These tasks are due at a time that follows from their booking. All others are due when made.
_TIMED_KINDS = (
    *task_schedule.START_KINDS,
    *(TaskKind.WARN, TaskKind.STOP, TaskKind.DETACH, TaskKind.RELEASE),
)
TimeColumn = InstrumentedAttribute[datetime] | InstrumentedAttribute[datetime | None]


class ClockWatcher:
    """Compares the clock with the latest time that the site has seen.

    That is at first the latest heartbeat, so a step is also noticed after a restart.
    """

    def __init__(self) -> None:
        self._latest: datetime | None = fetch_rows(select(func.max(Heartbeat.at)))[0][0]

    def check(self) -> None:
        now = clock.now()
        if self._latest and (step := self._latest - now) > SMALLEST_STEP:
            log.warning("The clock went back by %s", step)
            correct_future_times(step)
        self._latest = now


def correct_future_times(step: timedelta) -> None:
    """Corrects the stored times after the clock went back by `step`. It is safe to repeat."""
    with writing():
        now = clock.now()
        for column, latest in _latest_possible().items():
            db.session.execute(
                update(column.class_).where(column > latest).values({column: latest})
            )
        _bring_tasks_forward(now)
        waiting = (Delivery.state == DeliveryState.PENDING) & (Delivery.run_at > now)
        db.session.execute(update(Delivery).where(waiting).values(run_at=now))
        events.log(None, Message("site_event.clock_went_back", step=step))
    if step <= LARGEST_TRUSTED_STEP:
        active = fetch_all(select(Booking.id).filter_by(state=BookingState.ACTIVE))
        isolation.for_each(Duty.FOLLOW_CLOCK, active, _correct_session)
        with writing():
            # These would be mixed with the new readings of the same minutes.
            for table in (CardSample, SessionSample):
                db.session.execute(delete(table).where(table.at > now.timestamp()))


def _latest_possible() -> dict[TimeColumn, datetime]:
    """Returns the latest time that each column can hold while the clock only goes forward."""
    now, real_now = clock.now(), clock.real_now()
    past: list[TimeColumn] = [Node.read_at, Card.missing_since, Card.queued_at, Meeting.checked_at]
    past.append(CardTest.stage_began_at)
    real_past: list[TimeColumn] = [
        *(Node.polled_at, Agent.read_at, Fleet.read_at, ClusterNode.read_at),
        *(Desktop.power_read_at, ConsoleVisit.seen_at, SignInAttempt.at, AppTicket.issued_at),
    ]
    return {
        **dict.fromkeys(past, now),
        **dict.fromkeys(real_past, real_now),
        Fleet.poll_due_at: real_now,
        Fleet.polling_until: real_now + clusters.LEASE,
        Delivery.claimed_until: real_now + deliveries.LEASE,
    }


def _bring_tasks_forward(now: datetime) -> None:
    """Makes due the tasks that wait for no booked time, and limits the claims of dead jobs."""
    pending = update(Task).where(Task.state == TaskState.PENDING)
    active = select(Booking.id).filter_by(state=BookingState.ACTIVE)
    starting = Task.kind.in_(task_schedule.START_KINDS) & Task.booking_id.in_(active)
    given_up = select(GpuDevice.booking_id).filter_by(state=DeviceState.RELEASING)
    releasing = (Task.kind == TaskKind.RELEASE) & Task.booking_id.in_(given_up)
    untimed = pending.where(Task.kind.not_in(_TIMED_KINDS) | starting | releasing)
    db.session.execute(untimed.where(Task.due_at > now).values(due_at=now))
    db.session.execute(pending.where(Task.due_at <= now, Task.run_at > now).values(run_at=now))
    for column in (Task.began_at, Task.asked_at):
        db.session.execute(pending.where(column > now).values({column: now}))
    lapse = clock.real_now() + dispatch.LEASE
    claimed = update(Task).where(Task.claim > "", Task.claimed_until > lapse)
    db.session.execute(claimed.values(claimed_until=lapse))
    task_schedule.wake_after_commit()


def _correct_session(booking_id: int) -> None:
    with writing():
        booking, now = db.session.get_one(Booking, booking_id), clock.now()
        if booking.state is not BookingState.ACTIVE:
            return
        transitions.begin_by(booking, now)
        session = booking.session
        if session and session.measured_at and session.measured_at > now:
            session.measured_at = session.idle_since = session.idle_warned_at = None
        if booking.end_reason:
            transitions.end_within_grace(booking)
