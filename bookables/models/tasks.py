from enum import StrEnum

from sqlalchemy import ForeignKey, Index, String, Text
from sqlalchemy.orm import Mapped, mapped_column, relationship

from bookables.db import Base
from bookables.models.bookings import Booking
from bookables.models.columns import Id, Moment, text_enum
from bookables.models.desktops import Desktop
from bookables.models.hardware import Card, Node
from bookables.models.templates import ImageCopy


class TaskKind(StrEnum):
    """In the order in which tasks that are due together run: teardown first."""

    FORCE_OFF = "force_off"
    POWER_OFF = "power_off"
    STOP = "stop"
    DETACH = "detach"
    RELEASE = "release"
    SWEEP = "sweep"
    DELETE_DESKTOP = "delete_desktop"
    LEAVE_NODE = "leave_node"
    DELETE_IMAGE = "delete_image"
    SAVE_IMAGE = "save_image"
    COPY_IMAGE = "copy_image"
    CREATE_DESKTOP = "create_desktop"
    RESIZE_DESKTOP = "resize_desktop"
    CHECK_SEAT = "check_seat"
    PREPARE = "prepare"
    ATTACH = "attach"
    START = "start"
    POWER_ON = "power_on"
    WARN = "warn"
    TELL_GUEST = "tell_guest"
    NOTIFY = "notify"
    ENABLE_PROFILE = "enable_profile"
    DELETE_PROFILE = "delete_profile"
    REMOVE_CARD = "remove_card"
    READ_POOLS = "read_pools"
    INSPECT = "inspect"
    MEASURE = "measure"


class TaskState(StrEnum):
    PENDING = "pending"
    DONE = "done"
    SKIPPED = "skipped"
    FAILED = "failed"


class Task(Base):
    """One step that is due at some time. These rows are the schedule; Redis only carries them."""

    __tablename__ = "tasks"
    __table_args__ = (
        Index(None, "state", "run_at"),
        Index(None, "state", "due_at"),
        Index(None, "state", "kind", "node_id", "due_at"),
        Index(None, "desktop_id", "state", "kind"),
        Index(None, "booking_id", "state", "kind"),
    )

    id: Mapped[Id]
    kind: Mapped[TaskKind] = mapped_column(text_enum(TaskKind))
    state: Mapped[TaskState] = mapped_column(text_enum(TaskState), default=TaskState.PENDING)
    booking_id: Mapped[int | None] = mapped_column(ForeignKey("bookings.id"))
    desktop_id: Mapped[int | None] = mapped_column(ForeignKey("desktops.id"))
    card_id: Mapped[int | None] = mapped_column(ForeignKey("cards.id"))
    copy_id: Mapped[int | None] = mapped_column(ForeignKey("image_copies.id"))
    # None for a step that needs no host.
    node_id: Mapped[int | None] = mapped_column(ForeignKey("nodes.id"))
    # For the steps that enable or delete one.
    profile: Mapped[str | None] = mapped_column(String(120))
    due_at: Mapped[Moment] = mapped_column(index=True)
    # Later than `due_at` while it waits or backs off.
    run_at: Mapped[Moment]
    # When it first acted on the host.
    began_at: Mapped[Moment | None]
    # When it last asked a guest to shut down.
    asked_at: Mapped[Moment | None]
    # The guest's shutdown hook, which runs before that.
    hook_pid: Mapped[int | None]
    finished_at: Mapped[Moment | None]
    failures: Mapped[int] = mapped_column(default=0)
    error: Mapped[str | None] = mapped_column(Text)
    # What it waits for, or why it was skipped, in words for the owner.
    note: Mapped[str | None] = mapped_column(Text)
    # The job that has it. A claim lapses, in real time, unless that job renews it.
    claim: Mapped[str | None] = mapped_column(String(32), index=True)
    claimed_until: Mapped[Moment | None]
    # Counts changes made from outside, so that a job's older verdict does not bury one.
    revision: Mapped[int] = mapped_column(default=0)

    booking: Mapped[Booking | None] = relationship(back_populates="tasks")
    desktop: Mapped[Desktop | None] = relationship()
    card: Mapped[Card | None] = relationship()
    node: Mapped[Node | None] = relationship()
    copy: Mapped[ImageCopy | None] = relationship()


class Heartbeat(Base):
    """When a part of the site last worked, in the site's time and in real time."""

    __tablename__ = "heartbeats"

    part: Mapped[str] = mapped_column(String(32), primary_key=True)
    at: Mapped[Moment]
    real_at: Mapped[Moment]
