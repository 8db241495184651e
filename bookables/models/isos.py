"""The images of CDs and DVDs from which systems and drivers are installed."""

from sqlalchemy import BigInteger, ForeignKey, String, Text
from sqlalchemy.orm import Mapped, mapped_column, relationship

from bookables.db import Base
from bookables.models.columns import Id, Moment, text_enum
from bookables.models.hardware import Node
from bookables.models.storage import StoragePool
from bookables.models.templates import ImageState


class Iso(Base):
    """One ISO file in one storage pool."""

    __tablename__ = "isos"

    id: Mapped[Id]
    name: Mapped[str] = mapped_column(String(255))
    node_id: Mapped[int] = mapped_column(ForeignKey("nodes.id"))
    # None means the pool that the site creates on the node.
    pool_id: Mapped[int | None] = mapped_column(ForeignKey("storage_pools.id", ondelete="SET NULL"))
    # The name of an adopted volume, which the site never writes to or deletes.
    adopted_volume: Mapped[str | None] = mapped_column(String(255))
    state: Mapped[ImageState] = mapped_column(text_enum(ImageState))
    error: Mapped[str | None] = mapped_column(Text)
    size: Mapped[int | None] = mapped_column(BigInteger)
    # How many bytes of an upload have been written to the pool, read back and found correct.
    copied: Mapped[int] = mapped_column(BigInteger, default=0)
    created_at: Mapped[Moment]

    node: Mapped[Node] = relationship()
    pool: Mapped[StoragePool | None] = relationship()
