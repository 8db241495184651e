"""The plans that admins pin on cards. Plans that follow from bookings are not stored."""

from sqlalchemy import CheckConstraint, ForeignKey, Index, String
from sqlalchemy.orm import Mapped, mapped_column, relationship

from bookables.core.spans import Span
from bookables.db import Base
from bookables.models.columns import Id, Moment
from bookables.models.hardware import Card


class Plan(Base):
    """A span for which an admin has pinned a card to one profile, or blocked it."""

    __tablename__ = "plans"
    __table_args__ = (
        CheckConstraint("starts_at < ends_at", name="span"),
        Index(None, "card_id", "ends_at"),
    )

    id: Mapped[Id]
    card_id: Mapped[int] = mapped_column(ForeignKey("cards.id"))
    # None means that the card is blocked for maintenance.
    profile: Mapped[str | None] = mapped_column(String(120))
    starts_at: Mapped[Moment]
    ends_at: Mapped[Moment] = mapped_column(index=True)
    note: Mapped[str] = mapped_column(String(200), default="")
    # Plans that were made together, for several weeks or several cards, have the same batch.
    batch: Mapped[str] = mapped_column(String(32), index=True)

    card: Mapped[Card] = relationship()

    @property
    def span(self) -> Span:
        return Span(self.starts_at, self.ends_at)
