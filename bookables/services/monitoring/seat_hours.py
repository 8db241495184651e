"""Reports the seat-hours booked, attached, busy and refused, by category, group or profile."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from sqlalchemy import BigInteger, ColumnElement, Float, case, cast, extract, func, literal, select
from sqlalchemy.orm import aliased

from bookables import clock
from bookables.core.lifecycle import BookingState
from bookables.core.spans import Span
from bookables.db import db
from bookables.models.bookings import Booking, GpuSession, Seat
from bookables.models.columns import UtcDateTime
from bookables.models.desktops import Desktop
from bookables.models.hardware import Resource
from bookables.models.people import Category, Group, User, memberships
from bookables.models.refusals import RefusedRequest
from bookables.services.base import permissions
from bookables.services.capacity import availability

NO_GROUP = "(No group)"
_BOOKED = (BookingState.CONFIRMED, BookingState.ACTIVE, BookingState.FINISHED, BookingState.MISSED)


class Grouping(StrEnum):
    CATEGORY = "category"
    GROUP = "group"
    PROFILE = "profile"


@dataclass
class Hours:
    """One row of the report. Each figure is in seat-hours, except the count of `refusals`."""

    name: str
    booked: float = 0
    attached: float = 0
    # These are the attached hours of sessions whose use was measured.
    measured: float = 0
    # This is None if no session's use was measured.
    busy: float | None = None
    refused: float = 0
    refusals: int = 0


def report(actor: User, window: Span, by: Grouping) -> list[Hours]:
    """Returns the report's rows. People count under their current category, or all their groups."""
    permissions.require_admin(actor)
    availability.check_window(window)
    names, rows = _names(by), dict[str, Hours]()

    def rows_of(owner_id: int, profile: str) -> Iterator[Hours]:
        for name in [profile] if by is Grouping.PROFILE else names.get(owner_id, [NO_GROUP]):
            yield rows.setdefault(name, Hours(name))

    for owner_id, profile, booked, attached, measured, busy in _used(window):
        for row in rows_of(owner_id, profile):
            row.booked += float(booked) / 3600
            row.attached += float(attached or 0) / 3600
            if measured:
                row.measured += float(measured) / 3600
                row.busy = (row.busy or 0) + (busy or 0) / 3600
    for owner_id, profile, count, seconds in _refused(window):
        for row in rows_of(owner_id, profile):
            row.refusals += count
            row.refused += float(seconds) / 3600
    for row in rows.values():
        vars(row).update({k: round(v, 2) for k, v in vars(row).items() if isinstance(v, float)})
    return sorted(rows.values(), key=lambda row: row.name)


def _names(by: Grouping) -> dict[int, list[str]]:
    names = defaultdict(list)
    categories = select(User.id, Category.name).join(Category)
    groups = select(memberships.c.user_id, Group.name).join(Group)
    for user_id, name in db.session.execute(groups if by is Grouping.GROUP else categories):
        names[user_id].append(name)
    return names


def _epoch(moment: Any) -> ColumnElement[int]:
    return cast(extract("epoch", moment), BigInteger)


def seconds_inside(start: Any, end: Any, window: Span) -> ColumnElement[int]:
    """Returns an SQL expression for the number of seconds of a span that lie in the window."""
    low, high = int(window.start.timestamp()), int(window.end.timestamp())
    until = case((end > window.end, high), else_=_epoch(end))
    since = case((start < window.start, low), else_=_epoch(start))
    return case(((end <= window.start) | (start >= window.end), 0), else_=until - since)


def _used(window: Span) -> Any:
    """Returns the seconds booked, attached, measured and busy, for each owner and profile."""
    session = GpuSession
    ended = func.coalesce(session.ended_at, literal(clock.now(), UtcDateTime))
    attached = seconds_inside(session.started_at, ended, window)
    whole = (session.started_at >= window.start) & (ended <= window.end)
    # Only a session's total busy time is stored. A session that is partly inside the window counts
    # for that same part of its busy time.
    length = func.nullif(_epoch(ended) - _epoch(session.started_at), 0)
    busy = cast(session.busy_seconds, Float) * case((whole, 1.0), else_=attached / length)
    query = (
        select(Booking.owner_id, Resource.profile)
        .add_columns(func.sum(seconds_inside(Booking.starts_at, Booking.ends_at, window)))
        .add_columns(func.sum(attached))
        .add_columns(func.sum(case((session.busy_seconds.is_not(None), attached))))
        .add_columns(cast(func.sum(busy), Float))
        .select_from(Booking)
        .join(Resource)
        .join(Seat)
        .outerjoin(session)
        .where(Booking.state.in_(_BOOKED))
        .where(Booking.ends_at > window.start, Booking.starts_at < window.end)
        .group_by(Booking.owner_id, Resource.profile)
    )
    return db.session.connection().execute(query).all()


def _refused(window: Span) -> Any:
    """Returns the number of refusals and their seat-seconds, for each owner and profile.

    A desktop can have only one booking at a time. So a refusal is not counted if it overlaps a
    booking or an earlier refusal of the same desktop. A floating booking counts from the start of
    its window, because it serves the time that was refused by running later.
    """
    asked, earlier = RefusedRequest, aliased(RefusedRequest)
    booked_from = func.coalesce(Booking.not_before, Booking.starts_at)

    def overlapping(other: Any, start: Any) -> Any:
        same = select(other.id).where(other.desktop_id == asked.desktop_id)
        return same.where(other.ends_at > asked.starts_at, start < asked.ends_at)

    query = (
        select(Desktop.owner_id, asked.profile, func.count())
        .add_columns(func.sum(asked.seats * seconds_inside(asked.starts_at, asked.ends_at, window)))
        .select_from(asked)
        .join(Desktop)
        .where(asked.ends_at > window.start, asked.starts_at < window.end)
        .where(~overlapping(Booking, booked_from).where(Booking.state.in_(_BOOKED)).exists())
        .where(~overlapping(earlier, earlier.starts_at).where(earlier.id < asked.id).exists())
        .group_by(Desktop.owner_id, asked.profile)
    )
    return db.session.connection().execute(query).all()
