"""A desktop's restore points, and the long operations that copy its disks."""

from enum import StrEnum
from typing import Any

from sqlalchemy import JSON, BigInteger, ForeignKey, Index, String, Text
from sqlalchemy.orm import Mapped, mapped_column, relationship

from bookables.core.i18n import translate
from bookables.db import Base
from bookables.models.columns import Id, Moment, text_enum
from bookables.models.desktops import Desktop, SystemDisk
from bookables.models.hardware import Node
from bookables.models.storage import StoragePool
from bookables.models.templates import Template, TemplateVersion


class RestorePoint(SystemDisk, Base):
    """An earlier system disk of a desktop, which is kept in the same pool as its present one."""

    __tablename__ = "restore_points"
    # Ids are never reused, so a page that is still open cannot restore a later point by mistake.
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: Mapped[Id]
    desktop_id: Mapped[int] = mapped_column(ForeignKey("desktops.id"), index=True)
    template_id: Mapped[int] = mapped_column(ForeignKey("templates.id"))
    name: Mapped[str] = mapped_column(String(80))
    created_at: Mapped[Moment]
    # Only a point that the site made by itself expires.
    expires_at: Mapped[Moment | None]

    desktop: Mapped[Desktop] = relationship()
    template: Mapped[Template] = relationship()
    version: Mapped[TemplateVersion | None] = relationship()

    @property
    def label(self) -> str:
        """Its name, which is in the reader's language if the site chose it."""
        return translate(self.name) if self.expires_at else self.name

    @property
    def size_gib(self) -> int:
        return self.size_on(self.version)


class OperationKind(StrEnum):
    SAVE_POINT = "save_point"
    RESTORE = "restore"
    MOVE = "move"
    EXPORT = "export"
    IMPORT = "import"


class OperationState(StrEnum):
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"


class DiskOperation(Base):
    """Work that writes new volumes from a desktop's disks. A desktop has one running at most.

    It never changes an existing volume. The transaction that marks it as done is the one that
    makes the new volumes count, so until then the desktop has its old disks, whole.
    """

    __tablename__ = "disk_operations"
    __table_args__ = (Index(None, "desktop_id", "state"),)

    id: Mapped[Id]
    desktop_id: Mapped[int] = mapped_column(ForeignKey("desktops.id"))
    kind: Mapped[OperationKind] = mapped_column(text_enum(OperationKind))
    state: Mapped[OperationState] = mapped_column(text_enum(OperationState), index=True)
    # The restore point's name, the name of the exported disk, or the imported volume.
    name: Mapped[str] = mapped_column(String(255), default="")
    point_id: Mapped[int | None] = mapped_column(
        ForeignKey("restore_points.id", ondelete="SET NULL")
    )
    # Where the new volumes go.
    node_id: Mapped[int] = mapped_column(ForeignKey("nodes.id"))
    pool_id: Mapped[int | None] = mapped_column(ForeignKey("storage_pools.id", ondelete="SET NULL"))
    # Each disk to copy has its "kind" of volume, and its serial numbers, "from" and "to".
    disks: Mapped[list[dict[str, Any]]] = mapped_column(JSON)
    # These three are in bytes, over all the volumes. The size is None until copying has begun.
    size: Mapped[int | None] = mapped_column(BigInteger)
    copied: Mapped[int] = mapped_column(BigInteger, default=0)
    verified: Mapped[int] = mapped_column(BigInteger, default=0)
    # These are running checksums of what has been written, and of what has been read back.
    checksum: Mapped[str] = mapped_column(String(64), default="")
    read_checksum: Mapped[str] = mapped_column(String(64), default="")
    written_at: Mapped[Moment | None]
    error: Mapped[str | None] = mapped_column(Text)
    made_by_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    created_at: Mapped[Moment]
    # When an export's file is deleted. It is None once that has happened, and for other kinds.
    expires_at: Mapped[Moment | None]

    desktop: Mapped[Desktop] = relationship()
    point: Mapped[RestorePoint | None] = relationship()
    node: Mapped[Node] = relationship()
    pool: Mapped[StoragePool | None] = relationship()

    @property
    def percent(self) -> int:
        if self.state is OperationState.DONE:
            return 100
        return 50 * (self.copied + self.verified) // self.size if self.size else 0
