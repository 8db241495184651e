from enum import StrEnum

from sqlalchemy import JSON, BigInteger, ForeignKey, String, Text, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column, relationship

from bookables.db import Base
from bookables.models.columns import Id, Moment, live_unique, text_enum
from bookables.models.hardware import Node
from bookables.models.people import User
from bookables.models.shares import ShareList
from bookables.models.storage import StoragePool


class Firmware(StrEnum):
    BIOS = "bios"
    # With Secure Boot and a TPM.
    UEFI = "uefi"


class System(StrEnum):
    LINUX = "linux"
    WINDOWS = "windows"
    OTHER = "other"
    # Booted by the built-in guest's kernel.
    TINY = "tiny"


class Origin(StrEnum):
    UPLOAD = "upload"
    POOL = "pool"
    DESKTOP = "desktop"


class ImageState(StrEnum):
    UPLOADING = "uploading"
    PREPARING = "preparing"
    READY = "ready"
    FAILED = "failed"
    DELETED = "deleted"


class Template(Base):
    __tablename__ = "templates"
    __table_args__ = (live_unique("templates", "name"),)

    id: Mapped[Id]
    name: Mapped[str] = mapped_column(String(80))
    description: Mapped[str] = mapped_column(String(500), default="")
    # The teacher who made it, and may change it.
    owner_id: Mapped[int | None] = mapped_column(ForeignKey("users.id"))
    # The tiny guest, which any node can make, has no versions.
    built_in: Mapped[bool] = mapped_column(default=False)
    system: Mapped[System] = mapped_column(text_enum(System), default=System.LINUX)
    firmware: Mapped[Firmware] = mapped_column(text_enum(Firmware), default=Firmware.BIOS)
    network: Mapped[str | None] = mapped_column(String(255))
    memory_mib: Mapped[int]
    vcpus: Mapped[int]
    # None keeps the image's size.
    disk_gib: Mapped[int | None]
    min_vram_gib: Mapped[int | None]
    # Empty allows any.
    profiles: Mapped[list[str]] = mapped_column(JSON, default=list)
    share_list_id: Mapped[int] = mapped_column(ForeignKey("share_lists.id"))
    deleted_at: Mapped[Moment | None]

    owner: Mapped[User | None] = relationship()
    share_list: Mapped[ShareList] = relationship()
    history: Mapped[list["TemplateVersion"]] = relationship(
        back_populates="template", order_by="TemplateVersion.number.desc()"
    )

    @property
    def versions(self) -> list["TemplateVersion"]:
        """Newest first."""
        return [version for version in self.history if version.state is not ImageState.DELETED]

    @property
    def current(self) -> "TemplateVersion | None":
        return next((v for v in self.history if v.state is ImageState.READY), None)

    @property
    def state(self) -> str:
        if self.built_in or self.current:
            return ImageState.READY
        return next((version.state for version in self.versions), "no_image")


class TemplateVersion(Base):
    """An image that never changes, since desktops' disks are overlays on it."""

    __tablename__ = "template_versions"
    __table_args__ = (UniqueConstraint("template_id", "number"),)

    id: Mapped[Id]
    template_id: Mapped[int] = mapped_column(ForeignKey("templates.id"))
    number: Mapped[int]
    note: Mapped[str] = mapped_column(String(200), default="")
    origin: Mapped[Origin] = mapped_column(text_enum(Origin))
    # The name of the file, volume or desktop that it came from.
    source: Mapped[str] = mapped_column(String(255))
    state: Mapped[ImageState] = mapped_column(text_enum(ImageState))
    error: Mapped[str | None] = mapped_column(Text)
    # In bytes: of the file, and of the disk that a guest sees.
    size: Mapped[int | None] = mapped_column(BigInteger)
    capacity: Mapped[int | None] = mapped_column(BigInteger)
    format: Mapped[str | None] = mapped_column(String(8))
    # The SHA-256 of each block, from when it was first copied.
    digests: Mapped[list[str]] = mapped_column(JSON, default=list, deferred=True)
    checksum: Mapped[str | None] = mapped_column(String(64))
    made_by_id: Mapped[int | None] = mapped_column(ForeignKey("users.id"))
    created_at: Mapped[Moment]

    template: Mapped[Template] = relationship(back_populates="history")
    made_by: Mapped[User | None] = relationship()
    copies: Mapped[list["ImageCopy"]] = relationship(
        back_populates="version", order_by="ImageCopy.id"
    )


class ImageCopy(Base):
    """A version's volume in one pool."""

    __tablename__ = "image_copies"

    id: Mapped[Id]
    version_id: Mapped[int] = mapped_column(ForeignKey("template_versions.id"), index=True)
    node_id: Mapped[int] = mapped_column(ForeignKey("nodes.id"))
    # None for the pool that the site makes for itself on the node.
    pool_id: Mapped[int | None] = mapped_column(ForeignKey("storage_pools.id", ondelete="SET NULL"))
    volume: Mapped[str] = mapped_column(String(255))
    # Someone else's file, which is never written or deleted.
    adopted: Mapped[bool] = mapped_column(default=False)
    state: Mapped[ImageState] = mapped_column(text_enum(ImageState))
    error: Mapped[str | None] = mapped_column(Text)
    # Written, read back and found right.
    copied: Mapped[int] = mapped_column(BigInteger, default=0)

    version: Mapped[TemplateVersion] = relationship(back_populates="copies")
    node: Mapped[Node] = relationship()
    pool: Mapped[StoragePool | None] = relationship()

    @property
    def percent(self) -> int:
        if self.state is ImageState.READY:
            return 100
        return 100 * self.copied // self.version.size if self.version.size else 0
