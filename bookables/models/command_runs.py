"""What became of the command of a booking that runs unattended."""

from enum import StrEnum

from sqlalchemy import ForeignKey, String, Text
from sqlalchemy.orm import Mapped, mapped_column, relationship

from bookables.db import Base
from bookables.models.columns import Moment, OptionalMessage, text_enum
from bookables.models.people import User


class RunState(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    EXITED = "exited"
    # It was cut short, and gave no exit status.
    INTERRUPTED = "interrupted"
    NOT_RUN = "not_run"


class CommandRun(Base):
    """The one run of a booking's command. The row exists for as long as the booking has one."""

    __tablename__ = "command_runs"

    booking_id: Mapped[int] = mapped_column(ForeignKey("bookings.id"), primary_key=True)
    set_by_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    state: Mapped[RunState] = mapped_column(text_enum(RunState), default=RunState.PENDING)
    # The id that the guest's kernel gave to the boot in which the command is run. It is saved
    # before the command is sent, and the command is never started in any other boot.
    boot_id: Mapped[str | None] = mapped_column(String(36))
    started_at: Mapped[Moment | None]
    ended_at: Mapped[Moment | None]
    exit_status: Mapped[int | None]
    # The end of what it has printed, as plain text.
    output: Mapped[str] = mapped_column(Text, default="")
    # Since when the guest has not answered.
    silent_since: Mapped[Moment | None]
    # Why the guest does not answer, or why the run ended without an exit status.
    cause: Mapped[OptionalMessage]

    set_by: Mapped[User] = relationship()

    @property
    def is_over(self) -> bool:
        return self.state not in (RunState.PENDING, RunState.RUNNING)

    @property
    def folder(self) -> str | None:
        """Where the guest keeps the run's files, under the home folder.

        The boot's id is in the name, since a disk may hold the runs of another site's bookings.
        """
        return self.boot_id and f"bookables-runs/{self.booking_id}-{self.boot_id[:8]}"
