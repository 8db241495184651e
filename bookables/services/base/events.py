"""Writes and reads the event log, and the notices in people's inboxes."""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Select, bindparam, func, or_, select, update
from sqlalchemy.orm import joinedload

from bookables import clock
from bookables.core.i18n import ENGLISH, in_language
from bookables.core.messages import Message, to_json
from bookables.core.sharing import Role
from bookables.db import db, fetch_rows, mentions, require_writing, writing
from bookables.models.bookings import Booking
from bookables.models.notices_and_events import Event, Notice
from bookables.models.people import User
from bookables.models.tasks import Task, TaskKind, TaskState
from bookables.services.base import outbox, permissions, wording
from bookables.services.base.site import get_site

# The old and the new value of each field that changed. A value may be a time, a span or a message.
Changes = dict[str, list[Any]]

_UNREAD = select(func.count(Notice.id)).filter_by(user_id=bindparam("id"), read_at=None)


def assign(row: object, values: Mapping[str, object]) -> Changes:
    """Sets the row's attributes, and returns the old and new value of each one that changed."""
    changes = {k: [getattr(row, k), new] for k, new in values.items() if getattr(row, k) != new}
    for name, (_, new) in changes.items():
        setattr(row, name, new)
    return changes


def booking_message(key: str, booking: Booking, /, **values: object) -> Message:
    """Returns a message whose `desktop` and `span` are those that the booking has now."""
    return Message(key, desktop=booking.desktop.name, span=booking.span, **values)


def class_path(course_id: int) -> str:
    """Returns the `path` for a notice about a class."""
    return f"/classes/{course_id}"


def reason_given(reason: Message | str | None) -> Message | None:
    """Returns the sentence that gives the reason for an action, or None if there is no reason."""
    return Message("cause.reason", reason=reason) if reason else None


def log(
    actor: User | None,
    message: Message,
    booking: Booking | None = None,
    changes: Changes | None = None,
    *,
    about: User | None = None,
) -> None:
    """Adds an event. It is about the booking's owner, or else the user given as `about`.

    That person's manager can read the event, so it must not tell of anyone else but the actor.
    """
    require_writing()
    subject_id = booking.owner_id if booking else about.id if about else None
    columns = event_columns(actor, message, subject_id, changes or {})
    db.session.add(Event(booking_id=booking.id if booking else None, **columns))


def event_columns(
    actor: User | None, message: Message, subject_id: int | None, changes: Changes
) -> dict[str, Any]:
    """Returns the column values of a new event, for code that inserts many at once."""
    stored = {name: to_json(pair) for name, pair in changes.items()}
    with in_language(ENGLISH):
        changes_text = "\n".join(wording.change_lines(stored, get_site().zone))
    return {
        "at": clock.now(),
        "actor_id": actor.id if actor else None,
        "subject_id": subject_id,
        "message": message,
        "text": _search_text(message),
        "changes": stored,
        "changes_text": changes_text or None,
    }


def notify(
    user_id: int,
    kind: str,
    message: Message,
    booking: Booking | None = None,
    *,
    path: str | None = None,
) -> None:
    """Puts a notice in the user's inbox and queues its mail. Both link to the booking or `path`.

    The notice is saved by the caller's transaction, so it arrives even when no worker runs.
    """
    require_writing()
    now, text = clock.now(), _search_text(message)
    shared = {"booking_id": booking.id if booking else None, "message": message}
    notice = Notice(user_id=user_id, kind=kind, text=text, path=path, created_at=now, **shared)
    db.session.add(notice)
    outbox.queue_notice_mail(notice)
    # A finished task shows the owner's notice among the booking's tasks. The warning of the end
    # already has a task, and alerts to admins are in the event log.
    if booking and user_id == booking.owner_id and kind != "ending":
        times = dict.fromkeys(("due_at", "run_at", "began_at", "finished_at"), now)
        task = Task(kind=TaskKind.NOTIFY, state=TaskState.DONE, note=text, **shared, **times)
        task.desktop_id = booking.desktop_id
        db.session.add(task)


def amend_notice(booking: Booking, kind: str, **values: object) -> None:
    """Replaces values in the owner's latest notice of this kind about the booking."""
    require_writing()
    query = select(Notice).filter_by(booking_id=booking.id, user_id=booking.owner_id, kind=kind)
    notice = db.session.scalar(query.order_by(Notice.id.desc()).limit(1))
    if notice and notice.message:
        notice.message = notice.message.with_values(**values)
        notice.text = _search_text(notice.message)


def notify_admins(
    kind: str, message: Message, booking: Booking | None = None, *, path: str | None = None
) -> None:
    """Logs the alert, queues it for every webhook, and notifies every active admin."""
    require_writing()
    log(None, message, booking)
    outbox.queue_webhook_calls(kind, message, booking)
    for user_id in db.session.scalars(select(User.id).where(User.role == Role.ADMIN, User.active)):
        notify(user_id, kind, message, booking, path=path)


def was_notified(booking: Booking, kind: str) -> bool:
    """Returns whether a notice of this kind has been sent about the booking."""
    query = select(Notice.id).filter_by(booking_id=booking.id, kind=kind).limit(1)
    return db.session.scalar(query) is not None


def history(booking: Booking) -> Sequence[Event]:
    query = select(Event).filter_by(booking_id=booking.id).order_by(Event.id)
    return db.session.scalars(query).all()


def visible_events(actor: User) -> Select[Event]:
    """Returns a query for the events that are about people whom the actor may see.

    Who acted plays no part. An event that is about nobody, such as a card's, is for admins only.
    """
    query = select(Event).options(joinedload(Event.actor), joinedload(Event.subject))
    return query if actor.is_admin else query.where(permissions.visible_to(actor, Event.subject_id))


def mentioning(words: str) -> ColumnElement[bool]:
    """Returns the condition that an event, its changes, or its people's names contain the words."""
    named = select(User.id).where(mentions(User.username, words) | mentions(User.name, words))
    return or_(
        mentions(Event.text, words),
        mentions(Event.changes_text, words),
        Event.actor_id.in_(named),
        Event.subject_id.in_(named),
    )


def inbox(user: User) -> Select[Notice]:
    return select(Notice).filter_by(user_id=user.id)


def unread_count(user: User) -> int:
    return fetch_rows(_UNREAD, id=user.id)[0][0]


def mark_read(user: User, up_to_id: int) -> None:
    with writing():
        unread = update(Notice).filter_by(user_id=user.id, read_at=None)
        db.session.execute(unread.where(Notice.id <= up_to_id).values(read_at=clock.now()))


def _search_text(message: Message) -> str:
    """Returns the words that are stored beside a message, for the database to search and sort."""
    with in_language(ENGLISH):
        return wording.word(message, get_site().zone)
