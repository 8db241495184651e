"""Measurements of how much cards and sessions were used.

Times are POSIX seconds, so that SQLite and PostgreSQL can group them with the same arithmetic.
"""

from sqlalchemy import BigInteger, ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from bookables.db import Base


class CardSample(Base):
    """One measurement of a card.

    `allocated` and `used` are percentages of the card. None means that a value was not measured.
    """

    __tablename__ = "card_samples"

    card_id: Mapped[int] = mapped_column(ForeignKey("cards.id"), primary_key=True)
    at: Mapped[int] = mapped_column(BigInteger, primary_key=True, index=True)
    allocated: Mapped[float]
    used: Mapped[float | None]
    vram_allocated_mib: Mapped[int]
    vram_used_mib: Mapped[int | None]
    celsius: Mapped[int | None]


class SessionSample(Base):
    """One measurement of a session. `used` is a percentage of the session's share of its card."""

    __tablename__ = "session_samples"

    booking_id: Mapped[int] = mapped_column(ForeignKey("bookings.id"), primary_key=True)
    at: Mapped[int] = mapped_column(BigInteger, primary_key=True, index=True)
    used: Mapped[float]
    vram_used_mib: Mapped[int | None]
