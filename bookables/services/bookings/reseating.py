"""Finds other seats for bookings whose cards can no longer hold them."""

from collections.abc import Collection
from dataclasses import dataclass, field

from sqlalchemy import select

from bookables import clock
from bookables.core.lifecycle import BookingState
from bookables.core.messages import Message
from bookables.core.placement import NEIGHBOURHOOD
from bookables.core.reseating import plan_reseating
from bookables.core.spans import Span
from bookables.db import db, fetch_all, require_writing
from bookables.models.bookings import Booking, Seat
from bookables.models.hardware import Node, Resource
from bookables.services.bookings import seat_moves
from bookables.services.bookings.seat_reservation import hull
from bookables.services.capacity import floating_bookings, snapshot


@dataclass
class ReseatResult:
    moved: list[Booking] = field(default_factory=list)
    displaced: list[Booking] = field(default_factory=list)


def reseat(
    card_ids: Collection[int], cause: Message, *, profiles: Collection[str] | None = None
) -> ReseatResult:
    """Moves or displaces the confirmed bookings that no longer fit on these cards.

    It is called after a change to what the cards offer. Running sessions are left alone. `cause` is
    a sentence for the owners of displaced bookings. The solver is not used here, so the waiting
    list may later restore some of those. With `profiles`, only the bookings of those are checked.
    """
    require_writing()
    db.session.flush()
    now = clock.now()
    on_the_cards = select(Seat.booking_id).where(Seat.card_id.in_(card_ids))
    query = select(Booking.id, Booking.starts_at, Booking.ends_at).where(
        Booking.state == BookingState.CONFIRMED, Booking.ends_at > now, Booking.id.in_(on_the_cards)
    )
    if profiles is not None:
        query = query.join(Resource).where(Resource.profile.in_(profiles))
    if not (rows := db.session.execute(query).all()):
        return ReseatResult()
    window = Span(min(row.starts_at for row in rows), max(row.ends_at for row in rows))
    floating = floating_bookings.windows(window)
    window = hull([window, *floating.values()]).widened(NEIGHBOURHOOD)
    ledger = snapshot.load_ledger(fetch_all(select(Node)), window)
    limits = floating_bookings.limits_in(ledger) if floating else None
    affected = {row.id for row in rows} & {hold.booking_id for hold in ledger.holds}
    plan = plan_reseating(ledger, affected, limits)
    return ReseatResult(*seat_moves.move_and_displace(plan, cause))
