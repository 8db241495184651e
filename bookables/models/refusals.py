"""Requests that were refused for lack of capacity. They are kept to show unmet demand."""

from sqlalchemy import ForeignKey, String
from sqlalchemy.orm import Mapped, mapped_column

from bookables.db import Base
from bookables.models.columns import Id, Moment


class RefusedRequest(Base):
    """One desktop's request for which the cards had no room."""

    __tablename__ = "refused_requests"

    id: Mapped[Id]
    desktop_id: Mapped[int] = mapped_column(ForeignKey("desktops.id"), index=True)
    profile: Mapped[str] = mapped_column(String(120))
    seats: Mapped[int]
    starts_at: Mapped[Moment] = mapped_column(index=True)
    ends_at: Mapped[Moment]
    finish_by: Mapped[Moment | None]
    created_at: Mapped[Moment]
