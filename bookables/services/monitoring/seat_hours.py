"""Reports the seat-hours booked, attached, busy and refused, in any grouping."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Float,
    Select,
    case,
    cast,
    extract,
    func,
    literal,
    select,
)
from sqlalchemy.orm import aliased

from bookables import clock
from bookables.core.lifecycle import BookingState
from bookables.core.spans import Span
from bookables.db import fetch_rows
from bookables.models.bookings import Booking, GpuSession, Seat
from bookables.models.columns import UtcDateTime
from bookables.models.desktops import Desktop
from bookables.models.hardware import Resource
from bookables.models.people import User
from bookables.models.refusals import RefusedRequest
from bookables.services.base import permissions
from bookables.services.capacity import availability
from bookables.services.monitoring.groupings import Grouping, Label, key_column, labeller

_BOOKED = (BookingState.CONFIRMED, BookingState.ACTIVE, BookingState.FINISHED, BookingState.MISSED)


@dataclass
class Hours:
    """One row of the report. Each figure is in seat-hours, except the count of `refusals`."""

    name: str
    booked: float = 0
    attached: float = 0.0
    # These are the attached hours of sessions whose use was measured.
    measured: float = 0
    # This is None if no session's use was measured.
    busy: float | None = None
    refused: float = 0
    refusals: int = 0


def report(actor: User, window: Span, by: Grouping) -> list[Hours]:
    """Returns the rows of the Capacity page's table."""
    permissions.require_admin(actor)
    availability.check_window(window)
    labels_of, key, rows = labeller(by), key_column(by, Booking), dict[Label, Hours]()

    def rows_of(value: int | None) -> Iterator[Hours]:
        for label in labels_of(value):
            name = label.name if by is Grouping.CLASS else label.code or label.name
            yield rows.setdefault(label, Hours(name))

    for value, booked in fetch_rows(booked_by(key, window)):
        for row in rows_of(value):
            row.booked += float(booked) / 3600
    for value, attached, measured, busy in fetch_rows(_measured_by(key, window)):
        for row in rows_of(value):
            row.attached += float(attached) / 3600
            if measured:
                row.measured += float(measured) / 3600
                row.busy = (row.busy or 0) + (busy or 0) / 3600
    for value, count, seconds in fetch_rows(_refused_by(by, window)):
        for row in rows_of(value):
            row.refusals += count
            row.refused += float(seconds) / 3600
    for row in rows.values():
        vars(row).update({k: round(v, 2) for k, v in vars(row).items() if isinstance(v, float)})
    return sorted(rows.values(), key=lambda row: row.name)


def epoch(moment: Any) -> ColumnElement[int]:
    return cast(extract("epoch", moment), BigInteger)


def seconds_inside(start: Any, end: Any, window: Span) -> ColumnElement[int]:
    """Returns an SQL expression for the number of seconds of a span that lie in the window."""
    low, high = int(window.start.timestamp()), int(window.end.timestamp())
    until = case((end > window.end, high), else_=epoch(end))
    since = case((start < window.start, low), else_=epoch(start))
    return case(((end <= window.start) | (start >= window.end), 0), else_=until - since)


def session_end() -> ColumnElement[datetime]:
    """Returns an SQL expression for a session's end, which is now if it is still running."""
    return func.coalesce(GpuSession.ended_at, literal(clock.now(), UtcDateTime))


def booked_by(key: Any, window: Span) -> Select[Any, int]:
    """Returns a query for the seat-seconds booked in the window, for each value of the key."""
    return (
        select(key, func.sum(seconds_inside(Booking.starts_at, Booking.ends_at, window)))
        .join_from(Booking, Seat)
        .where(Booking.state.in_(_BOOKED))
        .where(Booking.ends_at > window.start, Booking.starts_at < window.end)
        .group_by(key)
    )


def attached_by(key: Any, window: Span) -> Select[Any, int]:
    """Returns a query for the seat-seconds attached in the window, for each value of the key.

    It goes by the sessions' own times, since a session can outlast its booking.
    """
    reaches = GpuSession.ended_at > window.start
    if clock.now() > window.start:
        reaches |= GpuSession.ended_at.is_(None)
    return (
        select(key, func.sum(seconds_inside(GpuSession.started_at, session_end(), window)))
        .join_from(GpuSession, Booking)
        .join(Seat)
        .where(reaches, GpuSession.started_at < window.end)
        .group_by(key)
    )


def _measured_by(key: Any, window: Span) -> Select[*tuple[Any, ...]]:
    """Returns a query for the seconds attached, measured and busy, for each value of the key."""
    session, ended = GpuSession, session_end()
    attached = seconds_inside(session.started_at, ended, window)
    whole = (session.started_at >= window.start) & (ended <= window.end)
    # Only a session's total busy time is stored. A session that is partly inside the window counts
    # for that same part of its busy time.
    length = func.nullif(epoch(ended) - epoch(session.started_at), 0)
    busy = cast(session.busy_seconds, Float) * case((whole, 1.0), else_=attached / length)
    measured = case((session.busy_seconds.is_not(None), attached))
    return attached_by(key, window).add_columns(func.sum(measured), cast(func.sum(busy), Float))


def _refused_by(by: Grouping, window: Span) -> Select[*tuple[Any, ...]]:
    """Returns a query for the number of refusals and their seat-seconds, for each key.

    A desktop can have only one booking at a time. So a refusal is not counted if it overlaps a
    booking or an earlier refusal of the same desktop. A floating booking counts from the start of
    its window, because it serves the time that was refused by running later.
    """
    asked, earlier = RefusedRequest, aliased(RefusedRequest)
    booked_from = func.coalesce(Booking.not_before, Booking.starts_at)

    def overlapping(other: Any, start: Any) -> Any:
        same = select(other.id).where(other.desktop_id == asked.desktop_id)
        return same.where(other.ends_at > asked.starts_at, start < asked.ends_at)

    # The profile that was asked for need not be the one that the desktop usually books.
    key = Resource.id if by is Grouping.PROFILE else key_column(by, Desktop)
    return (
        select(key, func.count())
        .add_columns(func.sum(asked.seats * seconds_inside(asked.starts_at, asked.ends_at, window)))
        .select_from(asked)
        .join(Desktop)
        .join(Resource, Resource.profile == asked.profile)
        .where(asked.ends_at > window.start, asked.starts_at < window.end)
        .where(~overlapping(Booking, booked_from).where(Booking.state.in_(_BOOKED)).exists())
        .where(~overlapping(earlier, earlier.starts_at).where(earlier.id < asked.id).exists())
        .group_by(key)
    )
