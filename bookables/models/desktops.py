"""Desktops, which are the virtual machines that people own and book."""

import secrets
from enum import StrEnum

from sqlalchemy import JSON, ForeignKey, String, Text, false, true
from sqlalchemy.orm import Mapped, mapped_column, relationship

from bookables.db import Base
from bookables.models.columns import Id, Moment, text_enum, unique_unless_deleted
from bookables.models.fleets import Purpose
from bookables.models.hardware import Node, Resource
from bookables.models.people import User
from bookables.models.storage import StoragePool
from bookables.models.templates import VIRTUAL_HARDWARE, Template, TemplateVersion, VirtualHardware
from bookables.sealing import seal, unseal


def new_guest_password() -> str:
    return seal(secrets.token_hex(6))


def new_guest_secret() -> str:
    return seal(secrets.token_hex(32))


class Power(StrEnum):
    """The state of a desktop's domain, as its node last reported it."""

    # The domain has yet to be created.
    NOT_CREATED = "unmade"
    # The domain was created, but the node no longer has it.
    MISSING = "missing"
    STOPPED = "stopped"
    STARTING = "starting"
    RUNNING = "running"
    PAUSED = "paused"
    STOPPING = "stopping"

    @property
    def is_off(self) -> bool:
        return self in (Power.NOT_CREATED, Power.MISSING, Power.STOPPED)


class SystemDisk(VirtualHardware):
    """The columns that describe a system disk, which a desktop and a restore point both have."""

    # This is None for the built-in template, which has no versions, and for a standalone disk.
    version_id: Mapped[int | None] = mapped_column(ForeignKey("template_versions.id"), index=True)
    # The size of the system disk. 0 means the size of the template's image.
    disk_gib: Mapped[int] = mapped_column(default=0)
    # This is part of the names of its volumes, as `hypervisor.volumes` explains.
    system_serial: Mapped[int] = mapped_column(default=0, server_default="0")

    def size_on(self, version: TemplateVersion | None) -> int:
        """The size of the disk, which is never less than its image's, rounded up to GiB."""
        image = (version.capacity or 0) if version else 0
        return max(self.disk_gib, -(-image >> 30))


class Desktop(SystemDisk, Base):
    __tablename__ = "desktops"
    __table_args__ = (
        unique_unless_deleted("desktops", "name"),
        unique_unless_deleted("desktops", "uuid"),
    )

    id: Mapped[Id]
    name: Mapped[str] = mapped_column(String(64))
    owner_id: Mapped[int] = mapped_column(ForeignKey("users.id"), index=True)
    # The class for which the desktop was made, if any.
    course_id: Mapped[int | None] = mapped_column(ForeignKey("courses.id"), index=True)
    # This is None for a domain that someone else made and the site adopted.
    template_id: Mapped[int | None] = mapped_column(ForeignKey("templates.id"))
    # The node on which its domain is defined. No other node can run it until it is moved there.
    node_id: Mapped[int] = mapped_column(ForeignKey("nodes.id"), index=True)
    # The storage pool of its disks. None means the pool that the site creates on the node.
    pool_id: Mapped[int | None] = mapped_column(ForeignKey("storage_pools.id", ondelete="SET NULL"))
    # The size of the data disk. 0 means that there is none.
    data_gib: Mapped[int] = mapped_column(default=0)
    data_serial: Mapped[int] = mapped_column(default=0, server_default="0")
    # The id of the ISO in each CD drive, or None for an empty one. Most desktops have no drives.
    disc_ids: Mapped[list[int | None]] = mapped_column(JSON, default=list, server_default="[]")
    boot_from_disc: Mapped[bool] = mapped_column(default=False, server_default=false())
    # Whether its system disk has been created.
    has_disk: Mapped[bool] = mapped_column(default=False)
    # Whether its system disk is waiting to be erased and created again.
    wipe: Mapped[bool] = mapped_column(default=False)
    # Whether an admin has confirmed that its node is off, so that another node may take it over.
    released: Mapped[bool] = mapped_column(default=False)
    sealed_guest_password: Mapped[str] = mapped_column(
        "guest_password", Text, default=new_guest_password
    )
    sealed_guest_secret: Mapped[str] = mapped_column("guest_secret", Text, default=new_guest_secret)
    # Whether its seed disk or its domain must be brought up to date before it next starts.
    seed_outdated: Mapped[bool] = mapped_column(default=False, server_default=true())
    # If this is set, the console shows the guest's own VNC server on that port.
    guest_vnc_port: Mapped[int | None]
    # The guest's network address, and whether it has a guest agent, as its node last reported.
    address: Mapped[str | None] = mapped_column(String(64))
    has_agent: Mapped[bool] = mapped_column(default=False)
    resource_id: Mapped[int] = mapped_column(ForeignKey("resources.id"))
    gpu_count: Mapped[int] = mapped_column(default=1)
    purpose: Mapped[Purpose] = mapped_column(text_enum(Purpose), default=Purpose.DESKTOPS)
    memory_mib: Mapped[int]
    vcpus: Mapped[int]
    uuid: Mapped[str] = mapped_column(String(36))
    # Whether the desktop is powered on when a booking starts.
    auto_start: Mapped[bool] = mapped_column(default=True)
    # Whether it may run with no GPU and no booking.
    cpu_fallback: Mapped[bool] = mapped_column(default=False)
    power: Mapped[Power] = mapped_column(text_enum(Power), default=Power.NOT_CREATED)
    # When `power` was read, in real time. An older reading that arrives late must not overwrite it.
    power_read_at: Mapped[Moment | None]
    # Whether the domain's display can be reached from other computers, and not only on loopback.
    display_exposed: Mapped[bool] = mapped_column(default=False)
    # Why the owner's last action on the desktop failed.
    error: Mapped[str | None] = mapped_column(Text)
    created_at: Mapped[Moment]
    deleted_at: Mapped[Moment | None]
    owner_may_bring_back: Mapped[bool] = mapped_column(default=False, server_default=false())
    # Until when a deleted desktop can be brought back. It is None once erasing has been ordered.
    kept_until: Mapped[Moment | None] = mapped_column(index=True)

    owner: Mapped[User] = relationship()
    template: Mapped[Template | None] = relationship()
    node: Mapped[Node] = relationship()
    resource: Mapped[Resource] = relationship()
    version: Mapped[TemplateVersion | None] = relationship()
    pool: Mapped[StoragePool | None] = relationship()

    @property
    def guest_password(self) -> str | None:
        """The first password of the owner's account. It is None if the secret key has changed."""
        return unseal(self.sealed_guest_password)

    @property
    def guest_secret(self) -> str | None:
        """What the site's keys for the guest are derived from. It is None in the same case."""
        return unseal(self.sealed_guest_secret)

    @property
    def is_standalone(self) -> bool:
        """Whether its system disk rests on no image, since it was installed or imported."""
        return self.version is None and self.template is not None and not self.template.built_in

    @property
    def system_disk_gib(self) -> int:
        return self.size_on(self.version)

    @property
    def total_disk_gib(self) -> int:
        return self.system_disk_gib + self.data_gib

    def copy_template_settings(self, template: Template, version: TemplateVersion | None) -> None:
        """Copies the settings of the template that are fixed when the system disk is created."""
        for key in VIRTUAL_HARDWARE:
            setattr(self, key, getattr(template, key))
        self.version = version
        self.disk_gib = max(self.disk_gib or 0, template.disk_gib or 0)
