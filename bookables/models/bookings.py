"""Bookings, their seats, and the sessions in which they are used."""

from decimal import Decimal
from enum import StrEnum
from typing import TYPE_CHECKING

from sqlalchemy import (
    CheckConstraint,
    Connection,
    ForeignKey,
    Index,
    String,
    Text,
    event,
    false,
    select,
)
from sqlalchemy.orm import Mapped, mapped_column, relationship

from bookables.core.ledger import Spot, Spots, sorted_spots
from bookables.core.lifecycle import HOLDING, BookingState, EndReason
from bookables.core.spans import Span
from bookables.db import Base
from bookables.models.columns import Id, Moment, text_enum
from bookables.models.command_runs import CommandRun
from bookables.models.courses import Course, Meeting
from bookables.models.desktops import Desktop
from bookables.models.devices import DeviceState, GpuDevice
from bookables.models.hardware import Card, Node, Resource
from bookables.models.people import User
from bookables.models.prices import ExactPrice, Price
from bookables.models.rules import Rule

if TYPE_CHECKING:
    # A booking and its tasks refer to each other, so one side imports the other only for typing.
    from bookables.models.tasks import Task


class Seat(Base):
    """One GPU of a booking, and the card on which it is planned."""

    __tablename__ = "seats"
    __table_args__ = (Index(None, "booking_id", "card_id"),)

    id: Mapped[Id]
    booking_id: Mapped[int] = mapped_column(ForeignKey("bookings.id"))
    card_id: Mapped[int] = mapped_column(ForeignKey("cards.id"), index=True)
    # On a card where sizes mix, this is the first slot that the seat covers.
    slot: Mapped[int | None]

    card: Mapped[Card] = relationship()


class Booking(Base):
    """One desktop's seats for one span. A class or a series consists of many bookings."""

    __tablename__ = "bookings"
    __table_args__ = (
        CheckConstraint("starts_at < ends_at", name="span"),
        Index(None, "state", "ends_at", "starts_at"),
        # This index lets the calendar add up a week's seats without sorting them.
        Index(None, "state", "resource_id", "starts_at", "ends_at"),
        Index(None, "desktop_id", "state", "ends_at"),
        Index(None, "owner_id", "ends_at"),
        Index(None, "floats", "state", "starts_at"),
    )

    id: Mapped[Id]
    desktop_id: Mapped[int] = mapped_column(ForeignKey("desktops.id"))
    owner_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    made_by_id: Mapped[int | None] = mapped_column(ForeignKey("users.id"))
    # For a class's booking, this is the teacher whose rule applies to it.
    organiser_id: Mapped[int | None] = mapped_column(ForeignKey("users.id"))
    course_id: Mapped[int | None] = mapped_column(ForeignKey("courses.id"), index=True)
    # The date of a series to which the booking belongs. A class's booking always has one.
    meeting_id: Mapped[int | None] = mapped_column(ForeignKey("meetings.id"), index=True)
    resource_id: Mapped[int] = mapped_column(ForeignKey("resources.id"))
    rule_id: Mapped[int] = mapped_column(ForeignKey("rules.id"))
    # The priority of its rule when it was made. Editing the rule does not change it.
    priority: Mapped[int]
    memory_mib: Mapped[int]
    starts_at: Mapped[Moment] = mapped_column(index=True)
    ends_at: Mapped[Moment]
    state: Mapped[BookingState] = mapped_column(text_enum(BookingState))
    # A floating booking lies somewhere from `not_before` to `finish_by`. Others have neither.
    not_before: Mapped[Moment | None]
    finish_by: Mapped[Moment | None]
    # Whether the site may still move it in time. That ends when its time is fixed.
    floats: Mapped[bool] = mapped_column(default=False, server_default=false())
    # What it runs unattended. Ask `commands.may_read` before showing this to anyone.
    command: Mapped[str | None] = mapped_column(Text)
    # Whether it was made with Start now.
    started_now: Mapped[bool] = mapped_column(default=False)
    # Whether the owner has agreed to a restart of a desktop that is running without this GPU.
    restart_allowed: Mapped[bool] = mapped_column(default=False)
    # This is set as soon as the booking begins to end. From then on it cannot be extended.
    end_reason: Mapped[EndReason | None] = mapped_column(text_enum(EndReason))
    # Whether it is a class's seat that its owner cancelled, or ended early.
    given_back: Mapped[bool] = mapped_column(default=False, server_default=false())
    # When its owner checked in.
    claimed_at: Mapped[Moment | None]
    # What the readiness check before a class found wrong with the desktop.
    defect: Mapped[str | None] = mapped_column(Text)
    created_at: Mapped[Moment]

    desktop: Mapped[Desktop] = relationship()
    owner: Mapped[User] = relationship(foreign_keys=[owner_id])
    made_by: Mapped[User | None] = relationship(foreign_keys=[made_by_id])
    organiser: Mapped[User | None] = relationship(foreign_keys=[organiser_id])
    course: Mapped[Course | None] = relationship()
    meeting: Mapped[Meeting | None] = relationship()
    resource: Mapped[Resource] = relationship()
    rule: Mapped[Rule] = relationship()
    seats: Mapped[list[Seat]] = relationship(cascade="all, delete-orphan", order_by=Seat.card_id)
    devices: Mapped[list[GpuDevice]] = relationship(back_populates="booking", order_by=GpuDevice.id)
    tasks: Mapped[list["Task"]] = relationship(back_populates="booking", order_by="Task.id")
    session: Mapped["GpuSession | None"] = relationship(back_populates="booking")
    run: Mapped[CommandRun | None] = relationship(cascade="all, delete-orphan")

    @property
    def span(self) -> Span:
        return Span(self.starts_at, self.ends_at)

    @property
    def window(self) -> Span:
        """All the time in which it may yet lie. That is its span, unless it still floats."""
        if self.floats and self.not_before and self.finish_by:
            return Span(self.not_before, self.finish_by)
        return self.span

    @property
    def card_ids(self) -> tuple[int, ...]:
        return tuple(sorted(seat.card_id for seat in self.seats))

    @property
    def spots(self) -> Spots:
        return sorted_spots([Spot(seat.card_id, seat.slot) for seat in self.seats])

    @property
    def node(self) -> Node:
        """The node of its seats. A booking that has no seats gives its desktop's node."""
        return self.seats[0].card.node if self.seats else self.desktop.node

    @property
    def node_id(self) -> int:
        return self.seats[0].card.node_id if self.seats else self.desktop.node_id

    @property
    def live_devices(self) -> list[GpuDevice]:
        """Its devices that have not been removed yet."""
        return [device for device in self.devices if device.state is not DeviceState.REMOVED]

    @property
    def kept_devices(self) -> list[GpuDevice]:
        """Its devices that are neither removed nor being released."""
        return [device for device in self.live_devices if device.state is not DeviceState.RELEASING]

    @property
    def starts_desktop(self) -> bool:
        """Whether the desktop is powered on at its start."""
        asked_for = self.started_now or self.restart_allowed or self.command
        return bool(self.desktop.auto_start or asked_for)

    @property
    def is_open(self) -> bool:
        """Whether it holds seats and has not begun to end."""
        return self.state in HOLDING and self.end_reason is None


class GuestProblem(StrEnum):
    """What keeps a guest from using its vGPU in full."""

    NO_DRIVER = "no_driver"
    NO_LICENCE = "no_licence"


class GpuSession(Base):
    """The time for which a desktop really held its seats, from attach to release."""

    __tablename__ = "gpu_sessions"
    __table_args__ = (Index(None, "ended_at", "started_at"),)

    id: Mapped[Id]
    booking_id: Mapped[int] = mapped_column(ForeignKey("bookings.id"), unique=True)
    started_at: Mapped[Moment]
    ended_at: Mapped[Moment | None]
    end_reason: Mapped[EndReason | None] = mapped_column(text_enum(EndReason))
    gpu_seconds: Mapped[int | None]
    # The price of a seat-hour when it began, if its resource had one. It never changes.
    price: Mapped[Decimal | None] = mapped_column(ExactPrice)
    # How long its GPU was measured to be in use. None means that it was never measured.
    busy_seconds: Mapped[int | None]
    last_busy_at: Mapped[Moment | None]
    # Since when every reading has shown the GPU idle.
    idle_since: Mapped[Moment | None]
    idle_warned_at: Mapped[Moment | None]
    measured_at: Mapped[Moment | None]
    # Whether the guest had to be forced off.
    forced_off: Mapped[bool] = mapped_column(default=False)
    # The version of NVIDIA's driver that the guest last had loaded, if the node has reported one.
    guest_driver: Mapped[str | None] = mapped_column(String(80))
    # Since when every reading has shown the guest without a driver or a licence. A guest that has
    # just booted has neither, so `guest_problem` is set only once that has lasted.
    guest_unready_since: Mapped[Moment | None]
    guest_problem: Mapped[GuestProblem | None] = mapped_column(text_enum(GuestProblem))
    # Whether the node has been told to keep the session's virtual functions out of later use.
    functions_avoided: Mapped[bool] = mapped_column(default=False, server_default=false())

    booking: Mapped[Booking] = relationship(back_populates="session")


@event.listens_for(GpuSession, "before_insert")
def _keep_price(_mapper: object, connection: Connection, session: GpuSession) -> None:
    """Copies its resource's present price into each new session."""
    query = select(Price.amount).join(Booking, Booking.resource_id == Price.resource_id)
    session.price = connection.scalar(query.where(Booking.id == session.booking_id))
