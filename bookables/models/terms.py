"""The terms by which reports add up hours."""

from datetime import date

from sqlalchemy import String
from sqlalchemy.orm import Mapped, mapped_column

from bookables.db import Base
from bookables.models.columns import Id


class Term(Base):
    """A named run of days in the site's zone, such as a semester. No two terms share a day."""

    __tablename__ = "terms"
    # Ids are never reused, so a page that is still open cannot change a later term by mistake.
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: Mapped[Id]
    name: Mapped[str] = mapped_column(String(80), unique=True)
    first_day: Mapped[date]
    last_day: Mapped[date]
