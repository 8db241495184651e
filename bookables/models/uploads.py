"""Uploaded files that are waiting to be imported."""

from sqlalchemy import JSON, ForeignKey, LargeBinary, String
from sqlalchemy.orm import Mapped, mapped_column

from bookables.db import Base
from bookables.models.columns import Id, Moment


class Upload(Base):
    """An uploaded file, which is kept from its preview until its import."""

    __tablename__ = "uploads"
    # Ids are never reused, so a preview that is still open cannot import a later file by mistake.
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: Mapped[Id]
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    purpose: Mapped[str] = mapped_column(String(32))
    name: Mapped[str] = mapped_column(String(120))
    data: Mapped[bytes] = mapped_column(LargeBinary)
    options: Mapped[dict[str, object]] = mapped_column(JSON)
    expires_at: Mapped[Moment]
