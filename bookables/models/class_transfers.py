"""The files that teachers have handed out, and the folders that they have collected."""

from enum import StrEnum

from sqlalchemy import JSON, ForeignKey, Text
from sqlalchemy.orm import Mapped, mapped_column, relationship

from bookables.db import Base
from bookables.models.columns import Id, Moment, text_enum
from bookables.models.people import User


class TransferKind(StrEnum):
    HAND_OUT = "hand_out"
    COLLECTION = "collection"


class TransferState(StrEnum):
    RUNNING = "running"
    FINISHED = "finished"
    INTERRUPTED = "interrupted"


class ClassTransfer(Base):
    """How one hand-out or collection went. The files themselves are not kept."""

    __tablename__ = "class_transfers"

    id: Mapped[Id]
    meeting_id: Mapped[int] = mapped_column(ForeignKey("meetings.id"), index=True)
    actor_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    kind: Mapped[TransferKind] = mapped_column(text_enum(TransferKind))
    # The file or folder, as a path from each student's home folder.
    path: Mapped[str] = mapped_column(Text)
    state: Mapped[TransferState] = mapped_column(
        text_enum(TransferState), default=TransferState.RUNNING
    )
    # Each student's `person`, `outcome` and `detail`.
    results: Mapped[list[dict[str, str]]] = mapped_column(JSON)
    started_at: Mapped[Moment]

    actor: Mapped[User] = relationship()
