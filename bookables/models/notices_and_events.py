"""The notices in people's inboxes, and the event log."""

from typing import Any

from sqlalchemy import JSON, ForeignKey, Index, String, Text
from sqlalchemy.orm import Mapped, mapped_column, relationship

from bookables.db import Base
from bookables.models.bookings import Booking
from bookables.models.columns import Id, Moment
from bookables.models.people import User


class Notice(Base):
    """A message in one person's inbox."""

    __tablename__ = "notices"
    __table_args__ = (Index(None, "user_id", "read_at"),)

    id: Mapped[Id]
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    booking_id: Mapped[int | None] = mapped_column(ForeignKey("bookings.id"), index=True)
    kind: Mapped[str] = mapped_column(String(32))
    text: Mapped[str] = mapped_column(Text)
    created_at: Mapped[Moment]
    read_at: Mapped[Moment | None]

    booking: Mapped[Booking | None] = relationship()


class Event(Base):
    """A row of the event log, which says who changed what, and when."""

    __tablename__ = "events"

    id: Mapped[Id]
    at: Mapped[Moment] = mapped_column(index=True)
    # This is None if the site acted by itself, or on a command from the command line.
    actor_id: Mapped[int | None] = mapped_column(ForeignKey("users.id"))
    booking_id: Mapped[int | None] = mapped_column(ForeignKey("bookings.id"), index=True)
    # The person whom the event is about, if any.
    subject_id: Mapped[int | None] = mapped_column(ForeignKey("users.id"), index=True)
    text: Mapped[str] = mapped_column(Text)
    # The old and the new value of each field that changed.
    changes: Mapped[dict[str, list[Any]]] = mapped_column(JSON, default=dict)

    actor: Mapped[User | None] = relationship(foreign_keys=[actor_id])
