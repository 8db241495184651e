"""Webhooks, and the queue of mails and webhook calls that are to be sent."""

from enum import StrEnum

from sqlalchemy import ForeignKey, Index, String, Text
from sqlalchemy.orm import Mapped, mapped_column, relationship

from bookables.core.i18n import _
from bookables.db import Base
from bookables.models.bookings import Booking
from bookables.models.columns import Id, Moment, OptionalMessage, text_enum
from bookables.models.notices_and_events import Notice
from bookables.models.people import User
from bookables.sealing import unseal


class Topic(StrEnum):
    """A kind of mail that a person can turn off."""

    CONFIRMATION = "confirmation"
    REMINDER = "reminder"
    DISPLACEMENT = "displacement"
    RESTORATION = "restoration"
    FAILURE = "failure"
    FAULT = "fault"
    OTHER = "other"


class DeliveryState(StrEnum):
    PENDING = "pending"
    SENT = "sent"
    SKIPPED = "skipped"
    FAILED = "failed"


class Webhook(Base):
    """An address that the site calls when something happens.

    Its address and secret are stored encrypted. They read as None if the site's secret key has
    changed since.
    """

    __tablename__ = "webhooks"

    id: Mapped[Id]
    name: Mapped[str] = mapped_column(String(80))
    # The address is encrypted because chat services put a secret in its path. Pages show only its
    # host name.
    sealed_url: Mapped[str] = mapped_column("url", Text)
    sealed_secret: Mapped[str] = mapped_column("secret", Text)

    @property
    def url(self) -> str | None:
        return unseal(self.sealed_url)

    @property
    def secret(self) -> str | None:
        return unseal(self.sealed_secret)


class Delivery(Base):
    """One mail to a person, or one call of a webhook.

    It is written in the same transaction as the change that it reports, and is sent later.
    """

    __tablename__ = "deliveries"
    __table_args__ = (Index(None, "state", "run_at"),)

    id: Mapped[Id]
    user_id: Mapped[int | None] = mapped_column(ForeignKey("users.id"))
    webhook_id: Mapped[int | None] = mapped_column(ForeignKey("webhooks.id", ondelete="CASCADE"))
    booking_id: Mapped[int | None] = mapped_column(
        ForeignKey("bookings.id", ondelete="SET NULL"), index=True
    )
    notice_id: Mapped[int | None] = mapped_column(ForeignKey("notices.id", ondelete="SET NULL"))
    kind: Mapped[str] = mapped_column(String(32))
    # What a webhook call or a test mail says. One from before messages were stored has `text`.
    message: Mapped[OptionalMessage]
    text: Mapped[str] = mapped_column(Text, default="")
    # For a reminder, this is the start time that it announces.
    starts_at: Mapped[Moment | None]
    state: Mapped[DeliveryState] = mapped_column(
        text_enum(DeliveryState), default=DeliveryState.PENDING
    )
    created_at: Mapped[Moment] = mapped_column(index=True)
    run_at: Mapped[Moment]
    # The process that is sending it has it until then, in real time. If that process dies, another
    # takes over afterwards.
    claimed_until: Mapped[Moment | None] = mapped_column(index=True)
    failures: Mapped[int] = mapped_column(default=0)
    error: Mapped[str] = mapped_column(Text, default="")

    user: Mapped[User | None] = relationship()
    webhook: Mapped[Webhook | None] = relationship()
    booking: Mapped[Booking | None] = relationship()
    notice: Mapped[Notice | None] = relationship()

    @property
    def recipient(self) -> str:
        if self.webhook:
            return _("Webhook “%(name)s”", name=self.webhook.name)
        return self.user.username if self.user else ""
