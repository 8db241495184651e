"""Staggers the boots of a class's desktops, so that no node reads all their disks at once."""

from datetime import datetime, timedelta

from sqlalchemy import select

from bookables.core.lifecycle import HOLDING
from bookables.db import fetch_all
from bookables.models.bookings import Booking, Seat
from bookables.models.hardware import Card, Node

LONGEST_GAP = timedelta(seconds=20)


def boot_time(booking: Booking) -> datetime:
    """Returns when the desktop boots. The last on a node still has half of the head start."""
    meeting = booking.meeting
    if meeting is None or not meeting.head_start:
        return booking.starts_at
    on_its_node = select(Seat.booking_id).join(Card).join(Node).where(Node.uri == booking.node.uri)
    query = select(Booking.id).where(
        Booking.meeting_id == meeting.id, Booking.state.in_(HOLDING), Booking.id.in_(on_its_node)
    )
    line = fetch_all(query)
    gap = min(LONGEST_GAP, (meeting.starts_at - booking.starts_at) / 2 / len(line))
    return booking.starts_at + gap * sum(other < booking.id for other in line)
