"""Describes what an admin's change does to bookings.

Effects are plain values and not rows, so they can still be shown after a dry run is rolled back.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from enum import StrEnum

from bookables.core.ledger import ALWAYS
from bookables.core.spans import Span
from bookables.models.bookings import Booking
from bookables.services.bookings import reseating, waiting_list


class ImpactKind(StrEnum):
    ENDED = "ended"
    CANCELLED = "cancelled"
    DISPLACED = "displaced"
    MOVED = "moved"
    # The booking is a class's seat, and a co-teacher takes the class over.
    HANDED_OVER = "handed_over"
    # The session is running, and is left to finish.
    FINISHES = "finishes"


@dataclass(frozen=True)
class Effect:
    booking_id: int
    desktop: str
    owner: str
    span: Span
    outcome: ImpactKind


def effects(bookings: Iterable[Booking], outcome: ImpactKind) -> list[Effect]:
    ordered = sorted(bookings, key=lambda booking: (booking.starts_at, booking.id))
    return [Effect(b.id, b.desktop.name, b.owner.username, b.span, outcome) for b in ordered]


def give_away_freed_seats() -> None:
    """Gives away freed seats now, so that the admin's next page shows who got them."""
    waiting_list.serve(ALWAYS)


def reseat(card_ids: Collection[int], cause: str) -> list[Effect]:
    """Reseats the bookings on these cards, gives away any freed seats, and lists the effects."""
    reseated = reseating.reseat(card_ids, cause)
    give_away_freed_seats()
    return effects(reseated.displaced, ImpactKind.DISPLACED) + effects(
        reseated.moved, ImpactKind.MOVED
    )
