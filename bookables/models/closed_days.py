"""The days on which the site is closed, such as holidays."""

from datetime import date

from sqlalchemy import String
from sqlalchemy.orm import Mapped, mapped_column

from bookables.db import Base
from bookables.models.columns import Id


class ClosedDay(Base):
    """A date, in the site's zone, that a series skips."""

    __tablename__ = "closed_days"

    id: Mapped[Id]
    day: Mapped[date] = mapped_column(unique=True)
    name: Mapped[str] = mapped_column(String(120))
