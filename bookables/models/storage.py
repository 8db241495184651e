"""The storage pools that hold disks and images, and their state on each node."""

from sqlalchemy import JSON, BigInteger, ForeignKey, String, Text, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column, relationship

from bookables.db import Base
from bookables.models.columns import Id, Moment
from bookables.models.hardware import Node


class StoragePool(Base):
    """A libvirt storage pool that an admin declared.

    A shared pool has the same files on every node. Otherwise each node has its own pool of that
    name.
    """

    __tablename__ = "storage_pools"

    id: Mapped[Id]
    name: Mapped[str] = mapped_column(String(255), unique=True)
    shared: Mapped[bool]

    members: Mapped[list["PoolMember"]] = relationship(
        back_populates="pool", cascade="all, delete-orphan", order_by="PoolMember.id"
    )

    @property
    def node_names(self) -> list[str]:
        return [member.node.name for member in self.members if not member.node.deleted_at]


class PoolMember(Base):
    """The state of one pool on one node, as that node last reported it."""

    __tablename__ = "pool_members"
    __table_args__ = (UniqueConstraint("pool_id", "node_id"),)

    id: Mapped[Id]
    pool_id: Mapped[int] = mapped_column(ForeignKey("storage_pools.id"))
    node_id: Mapped[int] = mapped_column(ForeignKey("nodes.id"))
    read_at: Mapped[Moment | None]
    # Why the node cannot use the pool.
    error: Mapped[str | None] = mapped_column(Text)
    # Both sizes are in bytes.
    capacity: Mapped[int | None] = mapped_column(BigInteger)
    available: Mapped[int | None] = mapped_column(BigInteger)
    # The pool's volumes that could be adopted as a template's image.
    volumes: Mapped[list[str]] = mapped_column(JSON, default=list)

    pool: Mapped[StoragePool] = relationship(back_populates="members")
    node: Mapped[Node] = relationship()

    @property
    def state(self) -> str:
        if self.node.deleted_at:
            return "removed"
        if self.node.error:
            return "unreachable"
        return "failed" if self.error else "online" if self.read_at else "connecting"
