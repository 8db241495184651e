"""Readings of use. Times are POSIX seconds, which both databases can put into buckets alike."""

from sqlalchemy import BigInteger, ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from bookables.db import Base


class CardSample(Base):
    """Shares are percentages of the card. None was not measured."""

    __tablename__ = "card_samples"

    card_id: Mapped[int] = mapped_column(ForeignKey("cards.id"), primary_key=True)
    at: Mapped[int] = mapped_column(BigInteger, primary_key=True, index=True)
    allocated: Mapped[float]
    used: Mapped[float | None]
    vram_allocated_mib: Mapped[int]
    vram_used_mib: Mapped[int | None]
    celsius: Mapped[int | None]


class SessionSample(Base):
    """`used` is a percentage of the session's own share."""

    __tablename__ = "session_samples"

    booking_id: Mapped[int] = mapped_column(ForeignKey("bookings.id"), primary_key=True)
    at: Mapped[int] = mapped_column(BigInteger, primary_key=True, index=True)
    used: Mapped[float]
    vram_used_mib: Mapped[int | None]
