"""The times for which desktops run with no GPU and no booking."""

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column, relationship

from bookables.db import Base
from bookables.models.columns import Id, Moment
from bookables.models.desktops import Desktop


class CpuSession(Base):
    """A desktop that is running without a GPU. The row is deleted once the desktop is off."""

    __tablename__ = "cpu_sessions"

    id: Mapped[Id]
    desktop_id: Mapped[int] = mapped_column(ForeignKey("desktops.id"), unique=True)
    # Both are None for a desktop that an admin lets run without a GPU for as long as it likes.
    rule_id: Mapped[int | None] = mapped_column(ForeignKey("rules.id"))
    ends_at: Mapped[Moment | None]
    memory_mib: Mapped[int]
    # When the guest is asked to shut down. A booking that needs its memory brings this forward.
    shutdown_at: Mapped[Moment | None]
    force_off_at: Mapped[Moment | None]
    warned_at: Mapped[Moment | None]

    desktop: Mapped[Desktop] = relationship()

    @property
    def is_cut_short(self) -> bool:
        """Whether it must end early, because a booking needs its memory."""
        return self.force_off_at != self.ends_at
