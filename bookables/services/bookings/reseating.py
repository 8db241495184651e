"""After capacity is lost: moves the bookings that fit elsewhere, and tells the rest."""

from collections.abc import Collection
from dataclasses import dataclass, field

from sqlalchemy import select

from bookables import clock
from bookables.core.lifecycle import BookingState
from bookables.core.placement import NEIGHBOURHOOD, repair
from bookables.core.spans import Span
from bookables.db import db, fetch_all
from bookables.models.bookings import Booking, Seat
from bookables.models.hardware import Node
from bookables.services.bookings import transitions
from bookables.services.capacity import snapshot


@dataclass
class Healing:
    moved: list[Booking] = field(default_factory=list)
    displaced: list[Booking] = field(default_factory=list)


def heal(card_ids: Collection[int], cause: str) -> Healing:
    """Call inside `writing`, after changing what these cards offer. Sessions are left running.

    `cause` is a sentence for the owners of bookings that are given up. It calls no solver, so
    the waiting list may yet restore some of those.
    """
    db.session.flush()
    now = clock.now()
    on_the_cards = select(Seat.booking_id).where(Seat.card_id.in_(card_ids))
    query = select(Booking.id, Booking.starts_at, Booking.ends_at).where(
        Booking.state == BookingState.CONFIRMED, Booking.ends_at > now, Booking.id.in_(on_the_cards)
    )
    if not (rows := db.session.execute(query).all()):
        return Healing()
    window = Span(min(row.starts_at for row in rows), max(row.ends_at for row in rows))
    ledger = snapshot.load_ledger(fetch_all(select(Node)), window.widened(NEIGHBOURHOOD))
    suspects = {row.id for row in rows} & {hold.booking_id for hold in ledger.holds}
    return Healing(*transitions.make_way(repair(ledger, suspects), cause))
