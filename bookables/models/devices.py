from enum import StrEnum
from typing import TYPE_CHECKING

from sqlalchemy import ForeignKey, Index, String, Text
from sqlalchemy.orm import Mapped, mapped_column, relationship

from bookables.db import Base
from bookables.models.columns import Id, text_enum
from bookables.models.hardware import Card

if TYPE_CHECKING:
    from bookables.models.bookings import Booking


class DeviceState(StrEnum):
    # Recorded before the host is asked, so that a crash cannot leak a device.
    CREATING = "creating"
    READY = "ready"
    # In a domain's definition, or about to be.
    ATTACHED = "attached"
    RELEASING = "releasing"
    REMOVED = "removed"


class GpuDevice(Base):
    """A device that we made on a card. We remove no other."""

    __tablename__ = "gpu_devices"
    __table_args__ = (Index(None, "card_id", "state"), Index(None, "card_id", "quarantine"))

    id: Mapped[Id]
    uuid: Mapped[str] = mapped_column(String(36), unique=True)
    card_id: Mapped[int] = mapped_column(ForeignKey("cards.id"))
    booking_id: Mapped[int] = mapped_column(ForeignKey("bookings.id"), index=True)
    profile: Mapped[str] = mapped_column(String(120))
    # Its seat's first slot, on a card where sizes mix.
    slot: Mapped[int | None]
    state: Mapped[DeviceState] = mapped_column(text_enum(DeviceState))
    # Why the host would not remove it. Its booking is rid of it, and its card is out of service.
    quarantine: Mapped[str | None] = mapped_column(Text)

    card: Mapped[Card] = relationship()
    booking: Mapped["Booking"] = relationship(back_populates="devices")


# Both can use an index, where their negations would read every device that a card has ever had.
LIVE = [state for state in DeviceState if state is not DeviceState.REMOVED]
QUARANTINED = GpuDevice.quarantine >= ""
