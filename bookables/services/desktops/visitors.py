"""Tracks who is connected to each desktop, by its console or in any other way."""

from collections import defaultdict
from collections.abc import Collection
from datetime import timedelta

from sqlalchemy import ColumnElement, bindparam, delete, select
from sqlalchemy.orm import joinedload

from bookables import clock
from bookables.core.lifecycle import BookingState
from bookables.core.messages import Message
from bookables.db import db, fetch_all, fetch_rows, once_a_transaction, writing
from bookables.models.bookings import Booking
from bookables.models.desktops import Desktop
from bookables.models.people import User
from bookables.models.visits import ConsoleVisit
from bookables.services.base import events
from bookables.services.bookings import check_ins
from bookables.services.people import teaching

RENEW_SECONDS = 20
VISIT_TIMEOUT = timedelta(seconds=3 * RENEW_SECONDS)
_IN_CLASS = (
    select(Booking.id)
    .filter_by(desktop_id=bindparam("id"), state=BookingState.ACTIVE)
    .where(Booking.course_id.is_not(None))
)


def in_class_of(actor: User, desktop_id: int) -> Desktop | None:
    """Returns the desktop if it is in a session of a class that the actor teaches, or else None.

    Outside the class's sessions, this gives the teacher no access to a student's screen.
    """
    for (key,) in fetch_rows(_IN_CLASS, id=desktop_id):
        booking = db.session.get_one(Booking, key)
        if booking.course and teaching.may_manage_course(actor, booking.course):
            return booking.desktop
    return None


def record_visitor(key: str, actor: User, desktop_id: int, *, console: bool = False) -> None:
    """Records that the actor is connected, which can also check in the booking.

    Call it when they connect and every `RENEW_SECONDS` after that, or the record expires.
    """
    with writing():
        now = clock.real_now()
        if visit := db.session.get(ConsoleVisit, key):
            visit.seen_at = now
        else:
            db.session.execute(
                delete(ConsoleVisit).where(ConsoleVisit.seen_at < now - VISIT_TIMEOUT)
            )
            db.session.add(
                ConsoleVisit(key=key, desktop_id=desktop_id, user_id=actor.id, seen_at=now)
            )
            desktop = db.session.get_one(Desktop, desktop_id)
            if desktop.owner_id != actor.id:
                event = "desktop_event.console_opened" if console else "desktop_event.connected"
                events.log(actor, Message(event, desktop=desktop.name), about=desktop.owner)
        check_ins.claim(actor, desktop_id)


def remove_visitor(key: str) -> None:
    """Records that a visit has ended."""
    with writing():
        db.session.execute(delete(ConsoleVisit).filter_by(key=key))


def visitors_by_desktop(desktop_ids: Collection[int]) -> dict[int, list[User]]:
    """Returns the people who are connected to each desktop, by desktop id."""
    return _by_desktop(ConsoleVisit.desktop_id.in_(desktop_ids))


def other_visitors(desktop: Desktop) -> list[User]:
    """Returns the people, other than its owner, who are connected to the desktop."""
    return [] if desktop.power.is_off else _non_owners_by_desktop()[desktop.id]


@once_a_transaction
def _non_owners_by_desktop() -> dict[int, list[User]]:
    owner = select(Desktop.owner_id).where(Desktop.id == ConsoleVisit.desktop_id)
    return _by_desktop(ConsoleVisit.user_id != owner.scalar_subquery())


def _by_desktop(condition: ColumnElement[bool]) -> dict[int, list[User]]:
    query = select(ConsoleVisit).where(
        condition, ConsoleVisit.seen_at > clock.real_now() - VISIT_TIMEOUT
    )
    found: dict[int, list[User]] = defaultdict(list)
    for visit in fetch_all(query.options(joinedload(ConsoleVisit.user)).order_by("user_id")):
        if visit.user not in found[visit.desktop_id]:
            found[visit.desktop_id].append(visit.user)
    return found
