"""Decides when a node is next inspected or measured."""

from datetime import UTC, datetime, timedelta

from sqlalchemy import bindparam, select

from bookables import clock
from bookables.core.lifecycle import BookingState
from bookables.db import fetch_rows
from bookables.models.bookings import Booking, Seat
from bookables.models.desktops import Desktop, Power
from bookables.models.hardware import Card, Node
from bookables.services.hardware.freshness import POLL_INTERVAL
from bookables.services.scheduler.dispatch import NODES_POLLED_TOGETHER

_RUNNING = select(Desktop.id).filter_by(
    node_id=bindparam("id"), power=Power.RUNNING, deleted_at=None
)
_SEATED = (
    select(Booking.id)
    .join(Seat)
    .join(Card)
    .where(Booking.state == BookingState.ACTIVE, Card.node_id == bindparam("id"))
)
_IN_USE = select(_RUNNING.exists() | _SEATED.exists())


def next_poll(node: Node, when_in_use: timedelta) -> datetime:
    """When to poll the node again: soon if it is in use or has a card out of service.

    An idle node is inspected and measured once a minute. Both get the same moment, so one job does
    both.
    """
    now = clock.now()
    if fetch_rows(_IN_USE, id=node.id)[0][0] or any(card.obstacle for card in node.cards):
        return now + when_in_use
    # The nodes that share a job have their own second of the minute, so that the site's nodes are
    # not all polled at once.
    offset = 7 * (1 + (node.id - 1) // NODES_POLLED_TOGETHER)
    period, second = int(POLL_INTERVAL.total_seconds()), int(now.timestamp())
    return datetime.fromtimestamp(second + period - (second - offset) % period, UTC)
