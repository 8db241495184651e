"""The settings that admins can change while the site runs."""

from zoneinfo import ZoneInfo

from sqlalchemy import CheckConstraint, String, Text
from sqlalchemy.orm import Mapped, mapped_column

from bookables.core.zones import zone_named
from bookables.db import Base
from bookables.models.columns import Id


class Site(Base):
    """The site's settings. This table has exactly one row."""

    __tablename__ = "site"
    __table_args__ = (CheckConstraint("id = 1", name="one_row"),)

    id: Mapped[Id]
    # A random key that keeps two sites apart when they share a node or a Redis server.
    key: Mapped[str] = mapped_column(String(16))
    timezone: Mapped[str] = mapped_column(String(64), default="UTC")
    allow_short_notice: Mapped[bool] = mapped_column(default=False)
    grace_seconds: Mapped[int] = mapped_column(default=120)
    protected_minutes: Mapped[int] = mapped_column(default=60)
    changeover_minutes: Mapped[int] = mapped_column(default=5)
    host_reserve_mib: Mapped[int] = mapped_column(default=2048)
    # Both lists of Xids have codes and ranges, such as "46, 144-150".
    fatal_xids: Mapped[str] = mapped_column(String(500), default="")
    application_xids: Mapped[str] = mapped_column(String(500), default="")
    sample_days: Mapped[int] = mapped_column(default=7)
    # For how long deleted desktops and automatic restore points are kept.
    keep_deleted_days: Mapped[int] = mapped_column(default=14, server_default="14")
    # The ISO 4217 code of the currency of all prices. It is empty until an admin chooses one.
    currency: Mapped[str] = mapped_column(String(3), default="", server_default="")
    is_demo: Mapped[bool] = mapped_column(default=False)
    # The jump host's private key, encrypted. It is empty until the jump host first starts.
    sealed_ssh_host_key: Mapped[str] = mapped_column("ssh_host_key", Text, server_default="")

    @property
    def zone(self) -> ZoneInfo:
        return zone_named(self.timezone) or ZoneInfo("UTC")
