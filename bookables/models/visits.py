"""Who is connected to a desktop, by its console or in any other way."""

from sqlalchemy import ForeignKey, String
from sqlalchemy.orm import Mapped, mapped_column, relationship

from bookables.db import Base
from bookables.models.columns import Moment
from bookables.models.people import User


class ConsoleVisit(Base):
    """One visit. It expires unless its process keeps updating `seen_at`, in real time."""

    __tablename__ = "console_visits"

    key: Mapped[str] = mapped_column(String(32), primary_key=True)
    desktop_id: Mapped[int] = mapped_column(ForeignKey("desktops.id"), index=True)
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    seen_at: Mapped[Moment]

    user: Mapped[User] = relationship()
