"""The devices that the site creates on cards for its bookings."""

from enum import StrEnum
from typing import TYPE_CHECKING

from sqlalchemy import ForeignKey, Index, String, Text
from sqlalchemy.orm import Mapped, mapped_column, relationship

from bookables.db import Base
from bookables.models.columns import Id, text_enum
from bookables.models.hardware import Card

if TYPE_CHECKING:
    # A booking and its devices refer to each other, so one side imports the other only for typing.
    from bookables.models.bookings import Booking


class DeviceState(StrEnum):
    # The row is written before the node is asked, so that a crash cannot leave an unknown device.
    CREATING = "creating"
    READY = "ready"
    # The device is in a domain's definition, or is about to be put there.
    ATTACHED = "attached"
    RELEASING = "releasing"
    REMOVED = "removed"


class GpuDevice(Base):
    """A device that the site created on a card. The site never removes any other device."""

    __tablename__ = "gpu_devices"
    __table_args__ = (Index(None, "card_id", "state"), Index(None, "card_id", "quarantine"))

    id: Mapped[Id]
    uuid: Mapped[str] = mapped_column(String(36), unique=True)
    card_id: Mapped[int] = mapped_column(ForeignKey("cards.id"))
    booking_id: Mapped[int] = mapped_column(ForeignKey("bookings.id"), index=True)
    profile: Mapped[str] = mapped_column(String(120))
    # On a card where sizes mix, this is the first slot that the device covers.
    slot: Mapped[int | None]
    state: Mapped[DeviceState] = mapped_column(text_enum(DeviceState))
    # Why the node failed to remove the device. While this is set, the booking no longer has the
    # device, and the card is out of service.
    quarantine: Mapped[str | None] = mapped_column(Text)

    card: Mapped[Card] = relationship()
    booking: Mapped["Booking"] = relationship(back_populates="devices")


# These mean "not removed" and "has a quarantine reason". They are written in a form that can use an
# index. With `!=` or `IS NOT NULL`, a query would read every device that a card has ever had.
LIVE_STATES = [state for state in DeviceState if state is not DeviceState.REMOVED]
QUARANTINED = GpuDevice.quarantine >= ""
