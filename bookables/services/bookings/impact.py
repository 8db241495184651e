"""What a change does to bookings, as plain values that outlive a dry run."""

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
    # A class's seat that a co-teacher takes over.
    HANDED_OVER = "handed_over"
    # A running session that is left to finish.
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


def serve_the_waiting() -> None:
    """At once, so that an admin's next look already shows who got their seat back."""
    waiting_list.serve(ALWAYS)


def heal(card_ids: Collection[int], cause: str) -> list[Effect]:
    """Also gives away any seats that the change has freed."""
    healed = reseating.heal(card_ids, cause)
    serve_the_waiting()
    return effects(healed.displaced, ImpactKind.DISPLACED) + effects(healed.moved, ImpactKind.MOVED)
