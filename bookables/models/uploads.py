from sqlalchemy import JSON, ForeignKey, LargeBinary, String
from sqlalchemy.orm import Mapped, mapped_column

from bookables.db import Base
from bookables.models.columns import Id, Moment


class Upload(Base):
    """A file that waits between its preview and its import."""

    __tablename__ = "uploads"
    # An open preview must never come to mean a later file.
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: Mapped[Id]
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    purpose: Mapped[str] = mapped_column(String(32))
    name: Mapped[str] = mapped_column(String(120))
    data: Mapped[bytes] = mapped_column(LargeBinary)
    options: Mapped[dict[str, object]] = mapped_column(JSON)
    expires_at: Mapped[Moment]
