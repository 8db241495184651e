"""The event log, and notices to people."""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import func, select, update

from bookables import clock
from bookables.core.sharing import Role
from bookables.db import db, writing
from bookables.models.bookings import Booking
from bookables.models.people import User
from bookables.models.records import Event, Notice

Changes = dict[str, list[Any]]


def assign(row: object, values: Mapping[str, object]) -> Changes:
    """Sets the values, and returns the old and new value of each that differed."""
    changes = {k: [getattr(row, k), new] for k, new in values.items() if getattr(row, k) != new}
    for name, (_, new) in changes.items():
        setattr(row, name, new)
    return changes


def log(
    actor: User | None, text: str, booking: Booking | None = None, changes: Changes | None = None
) -> None:
    db.session.add(
        Event(
            at=clock.now(),
            actor_id=actor.id if actor else None,
            booking_id=booking.id if booking else None,
            text=text,
            changes=changes or {},
        )
    )


def notify(user_id: int, kind: str, text: str, booking: Booking | None = None) -> None:
    booking_id = booking.id if booking else None
    db.session.add(
        Notice(user_id=user_id, booking_id=booking_id, kind=kind, text=text, created_at=clock.now())
    )


def notify_admins(kind: str, text: str, booking: Booking | None = None) -> None:
    log(None, text, booking)
    for user_id in db.session.scalars(select(User.id).where(User.role == Role.ADMIN, User.active)):
        notify(user_id, kind, text, booking)


def was_told(booking: Booking, kind: str) -> bool:
    query = select(Notice.id).filter_by(booking_id=booking.id, kind=kind).limit(1)
    return db.session.scalar(query) is not None


def history(booking: Booking) -> Sequence[Event]:
    query = select(Event).filter_by(booking_id=booking.id).order_by(Event.id)
    return db.session.scalars(query).all()


def inbox(user: User, limit: int = 100) -> Sequence[Notice]:
    query = select(Notice).filter_by(user_id=user.id).order_by(Notice.id.desc()).limit(limit)
    return db.session.scalars(query).all()


def unread_count(user: User) -> int:
    query = select(func.count(Notice.id)).filter_by(user_id=user.id, read_at=None)
    return db.session.scalar(query) or 0


def mark_read(user: User, up_to_id: int) -> None:
    with writing():
        unread = update(Notice).filter_by(user_id=user.id, read_at=None)
        db.session.execute(unread.where(Notice.id <= up_to_id).values(read_at=clock.now()))
