from enum import StrEnum

from sqlalchemy import ForeignKey, String, Text
from sqlalchemy.orm import Mapped, mapped_column, relationship

from bookables.db import Base
from bookables.models.columns import Id, Moment, live_unique, text_enum
from bookables.models.fleets import Purpose
from bookables.models.hardware import Node, Resource
from bookables.models.people import User
from bookables.models.shares import ShareList


class Power(StrEnum):
    """A domain's state, as its host last reported it."""

    UNMADE = "unmade"
    MISSING = "missing"
    STOPPED = "stopped"
    STARTING = "starting"
    RUNNING = "running"
    PAUSED = "paused"
    STOPPING = "stopping"

    @property
    def is_off(self) -> bool:
        return self in (Power.UNMADE, Power.MISSING, Power.STOPPED)


class Template(Base):
    __tablename__ = "templates"

    id: Mapped[Id]
    name: Mapped[str] = mapped_column(String(80), unique=True)
    description: Mapped[str] = mapped_column(String(500), default="")
    # Where the base image is. All None for the built-in tiny guest, which any node can make.
    node_id: Mapped[int | None] = mapped_column(ForeignKey("nodes.id"))
    pool: Mapped[str | None] = mapped_column(String(255))
    volume: Mapped[str | None] = mapped_column(String(255))
    network: Mapped[str | None] = mapped_column(String(255))
    memory_mib: Mapped[int]
    vcpus: Mapped[int]
    share_list_id: Mapped[int] = mapped_column(ForeignKey("share_lists.id"))

    node: Mapped[Node | None] = relationship()
    share_list: Mapped[ShareList] = relationship()


class Desktop(Base):
    __tablename__ = "desktops"
    __table_args__ = (live_unique("desktops", "name"), live_unique("desktops", "uuid"))

    id: Mapped[Id]
    name: Mapped[str] = mapped_column(String(64))
    owner_id: Mapped[int] = mapped_column(ForeignKey("users.id"), index=True)
    # The class for which it was made.
    course_id: Mapped[int | None] = mapped_column(ForeignKey("courses.id"), index=True)
    # None for an adopted domain.
    template_id: Mapped[int | None] = mapped_column(ForeignKey("templates.id"))
    node_id: Mapped[int] = mapped_column(ForeignKey("nodes.id"), index=True)
    resource_id: Mapped[int] = mapped_column(ForeignKey("resources.id"))
    gpu_count: Mapped[int] = mapped_column(default=1)
    purpose: Mapped[Purpose] = mapped_column(text_enum(Purpose), default=Purpose.DESKTOPS)
    memory_mib: Mapped[int]
    vcpus: Mapped[int]
    uuid: Mapped[str] = mapped_column(String(36))
    # Whether a booking's start also powers it on.
    auto_start: Mapped[bool] = mapped_column(default=True)
    # Whether it may run with no GPU and no booking.
    cpu_fallback: Mapped[bool] = mapped_column(default=False)
    power: Mapped[Power] = mapped_column(text_enum(Power), default=Power.UNMADE)
    # In real time. A slower reading from before this must not overwrite `power`.
    power_read_at: Mapped[Moment | None]
    display_exposed: Mapped[bool] = mapped_column(default=False)
    # Why the owner's last wish failed.
    error: Mapped[str | None] = mapped_column(Text)
    created_at: Mapped[Moment]
    deleted_at: Mapped[Moment | None]

    owner: Mapped[User] = relationship()
    template: Mapped[Template | None] = relationship()
    node: Mapped[Node] = relationship()
    resource: Mapped[Resource] = relationship()
