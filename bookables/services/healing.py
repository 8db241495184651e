"""After capacity is lost: moves the bookings that fit elsewhere, and tells the rest."""

from collections.abc import Collection
from dataclasses import dataclass, field

from sqlalchemy import select

from bookables import clock
from bookables.core.lifecycle import BookingState
from bookables.core.placement import Demand, first_fit
from bookables.core.spans import Span
from bookables.db import db
from bookables.models.bookings import Booking, Seat
from bookables.services import capacity, life, records


@dataclass
class Healing:
    moved: list[Booking] = field(default_factory=list)
    displaced: list[Booking] = field(default_factory=list)


def heal(card_ids: Collection[int], cause: str) -> Healing:
    """Call inside `writing`, after changing what these cards offer. Sessions are left running.

    `cause` is a sentence for the owners of bookings that are given up.
    """
    db.session.flush()
    now, healing = clock.now(), Healing()
    on_the_cards = select(Seat.booking_id).where(Seat.card_id.in_(card_ids))
    query = select(Booking).where(
        Booking.state == BookingState.CONFIRMED, Booking.ends_at > now, Booking.id.in_(on_the_cards)
    )
    for booking in db.session.scalars(query.order_by(Booking.priority, Booking.id.desc())).all():
        span = Span(max(now, booking.starts_at), booking.ends_at)
        ledger = capacity.load_ledger([booking.node], span, without=booking)
        stay = Demand(booking.resource.profile, frozenset(booking.card_ids), len(booking.seats))
        if first_fit(ledger, stay, span):
            continue
        if life.relocate(booking, avoiding=()):
            healing.moved.append(booking)
        else:
            life.give_up(None, booking, BookingState.DISPLACED, f"Displaced. {cause}")
            text = f"Your booking of {life.describe(booking)}, has lost its seat. {cause}"
            records.notify(booking.owner_id, "displaced", text, booking)
            healing.displaced.append(booking)
    return healing
