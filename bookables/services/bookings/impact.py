"""Describes what an admin's change does to bookings.

Effects are plain values and not rows, so they can still be shown after a dry run is rolled back.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from bookables.core.spans import Span
from bookables.models.bookings import Booking


class ImpactKind(StrEnum):
    ENDED = "ended"
    CANCELLED = "cancelled"
    DISPLACED = "displaced"
    MOVED = "moved"
    # The booking is a class's seat, and a co-teacher takes the class over.
    HANDED_OVER = "handed_over"
    # The session is running, and is left to finish.
    FINISHES = "finishes"
    # The booking stands, but its rule's no-show or idle timeout has become stricter.
    STRICTER_TIMEOUT = "stricter_timeout"


@dataclass(frozen=True)
class Effect:
    """What happens to one booking. The names are empty if the reader may not see the booking."""

    booking_id: int
    desktop: str
    owner: str
    span: Span
    outcome: ImpactKind


def effects(bookings: Iterable[Booking], outcome: ImpactKind) -> list[Effect]:
    ordered = sorted(bookings, key=lambda booking: (booking.starts_at, booking.id))
    return [Effect(b.id, b.desktop.name, b.owner.username, b.span, outcome) for b in ordered]
