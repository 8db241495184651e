"""The tickets with which browsers enter desktops' web apps."""

from sqlalchemy import String, Text
from sqlalchemy.orm import Mapped, mapped_column

from bookables.db import Base
from bookables.models.columns import Moment


class AppTicket(Base):
    """An origin's newest ticket is kept after use, so that a bookmark can lead back to the site."""

    __tablename__ = "app_tickets"

    digest: Mapped[str] = mapped_column(String(64), primary_key=True)
    # The first part of the app's host name.
    label: Mapped[str] = mapped_column(String(63), index=True)
    # The site's address, as the browser that asked for the ticket has it.
    site_url: Mapped[str] = mapped_column(Text)
    # The encrypted cookie that the ticket is exchanged for, or None once it has been used.
    cookie: Mapped[str | None] = mapped_column(Text)
    # This is in real time.
    issued_at: Mapped[Moment]
