"""Writes and reads the event log, and the notices in people's inboxes."""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Select, bindparam, func, select, update
from sqlalchemy.orm import joinedload

from bookables import clock
from bookables.core.sharing import Role
from bookables.db import db, fetch_rows, require_writing, writing
from bookables.models.bookings import Booking
from bookables.models.notices_and_events import Event, Notice
from bookables.models.people import User
from bookables.models.tasks import Task, TaskKind, TaskState
from bookables.services.base import outbox, permissions

Changes = dict[str, list[Any]]

_UNREAD = select(func.count(Notice.id)).filter_by(user_id=bindparam("id"), read_at=None)


def assign(row: object, values: Mapping[str, object]) -> Changes:
    """Sets the row's attributes, and returns the old and new value of each one that changed."""
    changes = {k: [getattr(row, k), new] for k, new in values.items() if getattr(row, k) != new}
    for name, (_, new) in changes.items():
        setattr(row, name, new)
    return changes


def log(
    actor: User | None,
    text: str,
    booking: Booking | None = None,
    changes: Changes | None = None,
    *,
    about: User | None = None,
) -> None:
    """Adds an event. Its subject is the booking's owner, or else the user given as `about`."""
    require_writing()
    db.session.add(
        Event(
            at=clock.now(),
            actor_id=actor.id if actor else None,
            booking_id=booking.id if booking else None,
            subject_id=booking.owner_id if booking else about.id if about else None,
            text=text,
            changes=changes or {},
        )
    )


def notify(user_id: int, kind: str, text: str, booking: Booking | None = None) -> None:
    """Puts a notice in the user's inbox and queues its mail.

    The notice is saved by the caller's transaction, so it arrives even when no worker runs.
    """
    require_writing()
    now, booking_id = clock.now(), booking.id if booking else None
    notice = Notice(user_id=user_id, booking_id=booking_id, kind=kind, text=text, created_at=now)
    db.session.add(notice)
    outbox.queue_notice_mail(notice)
    # A finished task shows the owner's notice among the booking's tasks. The warning of the end
    # already has a task, and alerts to admins are in the event log.
    if booking and user_id == booking.owner_id and kind != "ending":
        times = dict.fromkeys(("due_at", "run_at", "began_at", "finished_at"), now)
        ids = {"booking_id": booking_id, "desktop_id": booking.desktop_id}
        db.session.add(Task(kind=TaskKind.NOTIFY, state=TaskState.DONE, note=text, **ids, **times))


def notify_admins(kind: str, text: str, booking: Booking | None = None) -> None:
    """Logs the alert, queues it for every webhook, and notifies every active admin."""
    require_writing()
    log(None, text, booking)
    outbox.queue_webhook_calls(kind, text, booking)
    for user_id in db.session.scalars(select(User.id).where(User.role == Role.ADMIN, User.active)):
        notify(user_id, kind, text, booking)


def was_notified(booking: Booking, kind: str) -> bool:
    """Returns whether a notice of this kind has been sent about the booking."""
    query = select(Notice.id).filter_by(booking_id=booking.id, kind=kind).limit(1)
    return db.session.scalar(query) is not None


def history(booking: Booking) -> Sequence[Event]:
    query = select(Event).filter_by(booking_id=booking.id).order_by(Event.id)
    return db.session.scalars(query).all()


def visible_events(actor: User) -> Select[Event]:
    """Returns a query for the events that are about, or by, people whom the actor may see."""
    query = select(Event).options(joinedload(Event.actor))
    if actor.is_admin:
        return query
    concerning = permissions.visible_to(actor, Event.subject_id)
    return query.where(concerning | permissions.visible_to(actor, Event.actor_id))


def inbox(user: User) -> Select[Notice]:
    return select(Notice).filter_by(user_id=user.id)


def unread_count(user: User) -> int:
    return fetch_rows(_UNREAD, id=user.id)[0][0]


def mark_read(user: User, up_to_id: int) -> None:
    with writing():
        unread = update(Notice).filter_by(user_id=user.id, read_at=None)
        db.session.execute(unread.where(Notice.id <= up_to_id).values(read_at=clock.now()))
