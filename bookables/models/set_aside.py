"""The rows on which background work has failed, and which are left out of it for a while."""

from enum import StrEnum

from sqlalchemy import Text
from sqlalchemy.orm import Mapped, mapped_column

from bookables.db import Base
from bookables.models.columns import Moment, text_enum


class Duty(StrEnum):
    """A kind of work that the site does by itself, again and again."""

    MARK_MISSED = "mark_missed"
    RELEASE_NO_SHOWS = "release_no_shows"
    SERVE_WAITING_LIST = "serve_waiting_list"
    FIX_FLOATING = "fix_floating"
    ADVANCE_FLOATING = "advance_floating"
    WATCH_CPU_SESSIONS = "watch_cpu_sessions"
    ERASE_DELETED = "erase_deleted"
    CHECK_CLASSES = "check_classes"
    COUNT_CARDS = "count_cards"
    POLL_CLUSTERS = "poll_clusters"
    DELETE_OLD_ROWS = "delete_old_rows"
    FOLLOW_CLOCK = "follow_clock"
    RUN_TASKS = "run_tasks"
    RESCUE_BOOKINGS = "rescue_bookings"
    MEASURE_SESSIONS = "measure_sessions"
    QUEUE_REMINDERS = "queue_reminders"
    SEND_DELIVERIES = "send_deliveries"
    DELETE_OLD_DELIVERIES = "delete_old_deliveries"


class SetAsideRow(Base):
    """A row for which a duty has raised an unexpected error."""

    __tablename__ = "set_aside_rows"

    duty: Mapped[Duty] = mapped_column(text_enum(Duty), primary_key=True)
    # The duty decides which table this id belongs to. It is 0 if the duty failed as a whole.
    row_id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    error: Mapped[str] = mapped_column(Text)
    first_failed_at: Mapped[Moment]
    last_failed_at: Mapped[Moment]
