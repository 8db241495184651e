"""The notices in people's inboxes, and the event log.

A row's `message` is put into words when it is shown. Its `text` holds the words in the site's time
zone at the time of writing, for the database to search and sort. Rows from before messages were
stored have only `text`, which is then shown as it is.
"""

from typing import Any

from sqlalchemy import JSON, ForeignKey, Index, String, Text
from sqlalchemy.orm import Mapped, mapped_column, relationship

from bookables.db import Base
from bookables.models.bookings import Booking
from bookables.models.columns import Id, Moment, OptionalMessage
from bookables.models.people import User


class Notice(Base):
    """A message in one person's inbox."""

    __tablename__ = "notices"
    __table_args__ = (Index(None, "user_id", "read_at"),)

    id: Mapped[Id]
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    booking_id: Mapped[int | None] = mapped_column(ForeignKey("bookings.id"), index=True)
    # The page that the notice leads to, if it has one and is not about a single booking.
    path: Mapped[str | None] = mapped_column(String(200))
    # This decides the topic of its mail. Several messages can share a kind.
    kind: Mapped[str] = mapped_column(String(32))
    message: Mapped[OptionalMessage]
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
    # The person whom the event is about, if any. It decides which managers see the event.
    subject_id: Mapped[int | None] = mapped_column(ForeignKey("users.id"), index=True)
    message: Mapped[OptionalMessage]
    text: Mapped[str] = mapped_column(Text)
    # The old and the new value of each field that changed.
    changes: Mapped[dict[str, list[Any]]] = mapped_column(JSON, default=dict)
    # The changes as plain text, for searches. JSON has an escape for each letter outside ASCII.
    changes_text: Mapped[str | None] = mapped_column(Text)

    actor: Mapped[User | None] = relationship(foreign_keys=[actor_id])
    subject: Mapped[User | None] = relationship(foreign_keys=[subject_id])
