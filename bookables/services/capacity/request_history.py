"""Records refused requests, and exports them with the bookings in the form `replay` reads."""

import csv
import io
from collections import defaultdict
from datetime import datetime

from sqlalchemy import bindparam, func, insert, select

from bookables import clock, costly_requests
from bookables.core.admission import Refusal, RefusalCode
from bookables.core.lifecycle import BookingState
from bookables.core.spans import Span
from bookables.db import db, fetch_all, fetch_rows, writing
from bookables.models.bookings import Booking, Seat
from bookables.models.hardware import Resource
from bookables.models.people import User
from bookables.models.refusals import RefusedRequest
from bookables.services.base import permissions
from bookables.services.capacity.seat_request import Request

_SAME_REQUEST = select(RefusedRequest.id).filter_by(
    **{name: bindparam(name) for name in ("desktop_id", "profile", "starts_at", "ends_at")}
)
_INSERT = insert(RefusedRequest)


def record_refusal(request: Request, refusal: Refusal) -> None:
    """Stores a refusal that more cards could have prevented. A repeated request is stored once."""
    if refusal.code not in (RefusalCode.NO_CAPACITY, RefusalCode.WOULD_DISPLACE):
        return
    # The rows are made first, because taking the lock discards all that has been read.
    same = {"profile": request.resource.profile, "finish_by": request.finish_by}
    times = {
        "starts_at": request.span.start,
        "ends_at": request.span.end,
        "created_at": clock.now(),
    }
    rows = [{"desktop_id": d.id, "seats": d.gpu_count, **same, **times} for d in request.desktops]
    with writing():
        for row in rows:
            if not fetch_rows(_SAME_REQUEST, **row):
                db.session.connection().execute(_INSERT, row)


def export(actor: User, window: Span) -> str:
    """Returns, as CSV, the bookings and refusals that start in the window, in the order asked.

    A desktop can have only one booking at a time. So a refusal is left out if it overlaps a booking
    or an earlier refusal of the same desktop. A floating booking is given at the start of its
    window, as it was asked for. The column `finish_by` is there only if some request has one.
    """
    permissions.require_admin(actor)
    costly_requests.admit()
    booked = (
        select(Booking.created_at, Booking.id, Booking.desktop_id, Resource.profile)
        .add_columns(func.count(Seat.id), Booking.starts_at, Booking.ends_at)
        .add_columns(Booking.not_before, Booking.finish_by)
        .join(Resource)
        .join(Seat)
        .where(Booking.starts_at >= window.start, Booking.starts_at < window.end)
        .where(Booking.state != BookingState.CANCELLED)
        .group_by(Booking.id, Resource.profile)
    )
    rows: list[tuple[datetime, int, str, str, int, Span, datetime | None]] = []
    wanted: dict[int, list[Span]] = defaultdict(list)
    for at, key, desktop_id, profile, seats, *times in db.session.execute(booked):
        start, end, not_before, finish_by = times
        asked = Span(start, end).starting(not_before or start)
        rows.append((at, key, "booked", profile, seats, asked, finish_by))
        wanted[desktop_id] += [Span(start, end), asked]
    refused = select(RefusedRequest).where(
        RefusedRequest.starts_at >= window.start, RefusedRequest.starts_at < window.end
    )
    for row in fetch_all(refused.order_by(RefusedRequest.id)):
        span = Span(row.starts_at, row.ends_at)
        if not any(span.overlaps(other) for other in wanted[row.desktop_id]):
            rows.append(
                (row.created_at, row.id, "refused", row.profile, row.seats, span, row.finish_by)
            )
            wanted[row.desktop_id].append(span)
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    columns = ["id", "profile", "seats", "start", "end"]
    columns += ["finish_by"] if any(finish_by for *_, finish_by in rows) else []
    writer.writerow(columns)
    for _, key, outcome, profile, seats, span, finish_by in sorted(rows):
        times = [at.isoformat() if at else "" for at in (span.start, span.end, finish_by)]
        writer.writerow([f"{outcome}-{key}", profile, seats, *times][: len(columns)])
    return text.getvalue()
