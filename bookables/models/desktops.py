import secrets
from enum import StrEnum

from sqlalchemy import ForeignKey, String, Text
from sqlalchemy.orm import Mapped, mapped_column, relationship

from bookables.db import Base
from bookables.models.columns import Id, Moment, live_unique, text_enum
from bookables.models.fleets import Purpose
from bookables.models.hardware import Node, Resource
from bookables.models.people import User
from bookables.models.storage import StoragePool
from bookables.models.templates import Firmware, Template, TemplateVersion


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
    # None for the built-in template.
    version_id: Mapped[int | None] = mapped_column(ForeignKey("template_versions.id"), index=True)
    # Where it is defined. No other node can run it.
    node_id: Mapped[int] = mapped_column(ForeignKey("nodes.id"), index=True)
    # Where its disks are. None for the pool that the site makes for itself on the node.
    pool_id: Mapped[int | None] = mapped_column(ForeignKey("storage_pools.id", ondelete="SET NULL"))
    firmware: Mapped[Firmware] = mapped_column(text_enum(Firmware), default=Firmware.BIOS)
    # 0 keeps the image's size.
    disk_gib: Mapped[int] = mapped_column(default=0)
    data_gib: Mapped[int] = mapped_column(default=0)
    has_disk: Mapped[bool] = mapped_column(default=False)
    # Its system disk is to be erased and made again.
    wipe: Mapped[bool] = mapped_column(default=False)
    # An admin confirmed that its node is off, so another may take it.
    released: Mapped[bool] = mapped_column(default=False)
    guest_password: Mapped[str] = mapped_column(String(32), default=lambda: secrets.token_hex(6))
    # If set, the console shows the guest's own VNC server.
    guest_vnc_port: Mapped[int | None]
    # These two are as the host last reported them.
    address: Mapped[str | None] = mapped_column(String(64))
    has_agent: Mapped[bool] = mapped_column(default=False)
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
    version: Mapped[TemplateVersion | None] = relationship()
    pool: Mapped[StoragePool | None] = relationship()

    @property
    def system_disk_gib(self) -> int:
        image = (self.version.capacity or 0) if self.version else 0
        return max(self.disk_gib, -(-image >> 30))

    @property
    def total_disk_gib(self) -> int:
        return self.system_disk_gib + self.data_gib

    def take_from(self, template: Template, version: TemplateVersion | None) -> None:
        """What is fixed when its system disk is made."""
        self.version, self.firmware = version, template.firmware
        self.disk_gib = template.disk_gib or 0
