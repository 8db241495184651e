"""The links with which people choose a password, and the requests for such links."""

from enum import StrEnum

from sqlalchemy import ForeignKey, String
from sqlalchemy.orm import Mapped, mapped_column, relationship

from bookables.db import Base
from bookables.models.columns import Id, Moment, text_enum
from bookables.models.deliveries import Delivery
from bookables.models.people import User


class LinkKind(StrEnum):
    """Why a link was made. This is also the `kind` of its mail."""

    INVITATION = "invitation"
    PASSWORD_RESET = "password_reset"


class PasswordLink(Base):
    """A link that sets one person's password. It is deleted when any password is set for them."""

    __tablename__ = "password_links"

    id: Mapped[Id]
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"), index=True)
    kind: Mapped[LinkKind] = mapped_column(text_enum(LinkKind))
    # The hash of its secret. A mailed link gets its secret only as the mail is sent.
    digest: Mapped[str | None] = mapped_column(String(64), unique=True)
    # The person's address when it was made. It works only while they have that address.
    email: Mapped[str] = mapped_column(String(254))
    # Whoever downloaded it, and so knows its secret. This is None for a mail or a command.
    given_to_id: Mapped[int | None] = mapped_column(ForeignKey("users.id"))
    delivery_id: Mapped[int | None] = mapped_column(
        ForeignKey("deliveries.id", ondelete="SET NULL"), index=True
    )
    created_at: Mapped[Moment]
    expires_at: Mapped[Moment]

    user: Mapped[User] = relationship(foreign_keys=[user_id])
    given_to: Mapped[User | None] = relationship(foreign_keys=[given_to_id])
    delivery: Mapped[Delivery | None] = relationship()


class PasswordRequest(Base):
    """One use of "Forgot your password". It is kept for an hour, to be counted."""

    __tablename__ = "password_requests"

    id: Mapped[Id]
    # The username or e-mail address that was typed. It is None once it has been looked up.
    typed: Mapped[str | None] = mapped_column(String(254))
    address: Mapped[str] = mapped_column(String(64), index=True)
    at: Mapped[Moment]
