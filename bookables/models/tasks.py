"""The scheduler's tasks, and the heartbeats of the site's processes."""

from enum import StrEnum

from sqlalchemy import JSON, ForeignKey, Index, String, Text
from sqlalchemy.orm import Mapped, mapped_column, relationship

from bookables.db import Base
from bookables.models.bookings import Booking
from bookables.models.columns import Id, Moment, OptionalMessage, text_enum
from bookables.models.desktops import Desktop
from bookables.models.hardware import Card, Node
from bookables.models.templates import ImageCopy


class TaskKind(StrEnum):
    """What a task does. Tasks that are due together run in this order, so teardown comes first."""

    FORCE_OFF = "force_off"
    POWER_OFF = "power_off"
    END_CPU_SESSION = "end_cpu_session"
    STOP = "stop"
    DETACH = "detach"
    RELEASE = "release"
    SWEEP = "sweep"
    SELF_TEST = "self_test"
    UNDEFINE_DESKTOP = "undefine_desktop"
    DELETE_DESKTOP = "delete_desktop"
    LEAVE_NODE = "leave_node"
    DELETE_IMAGE = "delete_image"
    SAVE_IMAGE = "save_image"
    COPY_IMAGE = "copy_image"
    COPY_ISO = "copy_iso"
    CREATE_DESKTOP = "create_desktop"
    RESIZE_DESKTOP = "resize_desktop"
    COPY_DISKS = "copy_disks"
    ERASE_VOLUMES = "erase_volumes"
    CHECK_SEAT = "check_seat"
    PREPARE = "prepare"
    ATTACH = "attach"
    START = "start"
    POWER_ON = "power_on"
    WARN = "warn"
    RUN_COMMAND = "run_command"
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
    """Something that is due to be done at some time.

    These rows are the whole schedule. Redis only carries them to the workers, and can be emptied.
    """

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
    iso_id: Mapped[int | None] = mapped_column(ForeignKey("isos.id"))
    # What a task erases, as the names of a pool and of a volume for each.
    volumes: Mapped[list[list[str]] | None] = mapped_column(JSON(none_as_null=True))
    # This is None for a task that needs no node.
    node_id: Mapped[int | None] = mapped_column(ForeignKey("nodes.id"))
    # The profile, for a task that enables or deletes one.
    profile: Mapped[str | None] = mapped_column(String(120))
    due_at: Mapped[Moment] = mapped_column(index=True)
    # When the task is next run. That is later than `due_at` while it waits, or after it has failed.
    run_at: Mapped[Moment]
    # When the task first acted on its node.
    began_at: Mapped[Moment | None]
    # When the task last asked the guest to shut down.
    asked_at: Mapped[Moment | None]
    # The process id of the guest's shutdown hook, which runs before the guest is asked to shut
    # down.
    hook_pid: Mapped[int | None]
    finished_at: Mapped[Moment | None]
    failures: Mapped[int] = mapped_column(default=0)
    error: Mapped[str | None] = mapped_column(Text)
    # What the task is waiting for, or why it was skipped, as a message for the owner.
    note: Mapped[str | None] = mapped_column(Text)
    # What a notify task told the owner. It is shown in place of the note.
    message: Mapped[OptionalMessage]
    # The job that has claimed the task. The claim expires at `claimed_until`, in real time, unless
    # that job renews it.
    claim: Mapped[str | None] = mapped_column(String(32), index=True)
    claimed_until: Mapped[Moment | None]
    # This goes up whenever something other than its job changes the task. A job that started before
    # the change can then tell that it must not overwrite it.
    revision: Mapped[int] = mapped_column(default=0)

    booking: Mapped[Booking | None] = relationship(back_populates="tasks")
    desktop: Mapped[Desktop | None] = relationship()
    card: Mapped[Card | None] = relationship()
    node: Mapped[Node | None] = relationship()
    copy: Mapped[ImageCopy | None] = relationship()


class Part(StrEnum):
    """A part of the site that has a heartbeat. The scheduler writes all but that of the workers."""

    SCHEDULER = "scheduler"
    REDIS = "redis"
    WORKERS = "workers"
    # This beats while the scheduler queues the due tasks, and the workers take them.
    DISPATCH = "dispatch"


class Heartbeat(Base):
    """When one part of the site last did its work, by the site's clock and in real time."""

    __tablename__ = "heartbeats"

    part: Mapped[str] = mapped_column(String(32), primary_key=True)
    at: Mapped[Moment]
    real_at: Mapped[Moment]
    # The latest gap between its heartbeats, by the site's clock.
    down_from: Mapped[Moment | None]
    down_until: Mapped[Moment | None]
