"""The forms that have taken effect, so that none takes effect twice."""

from sqlalchemy import String, Text
from sqlalchemy.orm import Mapped, mapped_column

from bookables.db import Base
from bookables.models.columns import Moment


class FormReceipt(Base):
    """Proof that one filled-in form has been sent, and has changed something."""

    __tablename__ = "form_receipts"

    # A keyed hash of the sender, the form's id, its address and its values.
    key: Mapped[str] = mapped_column(String(64), primary_key=True)
    sent_at: Mapped[Moment] = mapped_column(index=True)
    # The site's answer, or None while it is being worked out. An answer can show a secret, so it is
    # encrypted with the secret of the sender's sign-in, which only their browser holds.
    answer: Mapped[str | None] = mapped_column(Text)
