from typing import NotRequired, TypedDict

from sqlalchemy import JSON, ColumnElement, ForeignKey, String, Text, UniqueConstraint, and_
from sqlalchemy.ext.hybrid import hybrid_property
from sqlalchemy.orm import Mapped, mapped_column, relationship

from bookables.core.priorities import DEFAULT_FAMILY
from bookables.db import Base
from bookables.models.card_pools import CardPool
from bookables.models.columns import Id, Moment
from bookables.models.fleets import Agent, Fleet, StoredReport
from bookables.models.shares import ShareList


class SimulatedCard(TypedDict):
    model: str
    # Enabled when the card is first seen.
    profiles: list[str]


class CardChoice(TypedDict):
    # A UUID, a PCI address or a model.
    card: str
    mode: NotRequired[str]
    scheduler: NotRequired[str]


class Node(Base):
    __tablename__ = "nodes"

    id: Mapped[Id]
    name: Mapped[str] = mapped_column(String(80), unique=True)
    fleet_id: Mapped[int] = mapped_column(ForeignKey("fleets.id"))
    # Nodes with one URI are one libvirt, and so reach the same disks.
    uri: Mapped[str] = mapped_column(String(500))
    simulated_cards: Mapped[list[SimulatedCard]] = mapped_column(JSON, default=list)
    simulated_memory_mib: Mapped[int | None]
    # Enabled on any card of this node when it is first seen to offer them.
    wanted_profiles: Mapped[list[str]] = mapped_column(JSON, default=list)
    card_choices: Mapped[list[CardChoice]] = mapped_column(JSON, default=list)
    # How its helper is reached. None is as libvirt is.
    helper: Mapped[str | None] = mapped_column(String(500))
    gpu_display: Mapped[bool] = mapped_column(default=True)
    # It takes no new work, and its sessions run to their end.
    drained: Mapped[bool] = mapped_column(default=False)
    # Where DCGM's exporter serves its metrics. None asks the helper.
    exporter: Mapped[str | None] = mapped_column(String(500))
    # Why none of its cards takes work, until an admin lifts it.
    cordon: Mapped[str | None] = mapped_column(Text)
    # Why its load and health could not be read.
    telemetry_error: Mapped[str | None] = mapped_column(Text)
    # The rest is as the host last reported it.
    has_helper: Mapped[bool] = mapped_column(default=False)
    # Why its cards cannot be read, though libvirt answers.
    cards_error: Mapped[str | None] = mapped_column(Text)
    memory_mib: Mapped[int | None]
    processor: Mapped[str | None] = mapped_column(String(255))
    read_at: Mapped[Moment | None]
    # The same in real time, by which it is fresh or stale; and its first reading.
    polled_at: Mapped[Moment | None]
    registered_at: Mapped[Moment | None]
    first_report: Mapped[StoredReport | None] = mapped_column(JSON(none_as_null=True))
    # Why the host does not answer; None while it does.
    error: Mapped[str | None] = mapped_column(Text)

    fleet: Mapped[Fleet] = relationship()
    agent: Mapped[Agent | None] = relationship(back_populates="node")
    cards: Mapped[list["Card"]] = relationship(back_populates="node", order_by="Card.id")


class Card(Base):
    __tablename__ = "cards"
    __table_args__ = (UniqueConstraint("node_id", "uid"),)

    id: Mapped[Id]
    node_id: Mapped[int] = mapped_column(ForeignKey("nodes.id"))
    uid: Mapped[str] = mapped_column(String(255))
    address: Mapped[str] = mapped_column(String(255))
    # Counts the node's cards from 0, in the order in which they were found.
    position: Mapped[int]
    model: Mapped[str] = mapped_column(String(255))
    vram_mib: Mapped[int | None]
    mechanism: Mapped[str] = mapped_column(String(32))
    simulated: Mapped[bool]
    present: Mapped[bool] = mapped_column(default=True)
    # Taken out of service by an admin. Its row stays, for history's sake.
    removed: Mapped[bool] = mapped_column(default=False)
    planned_only: Mapped[bool] = mapped_column(default=False)
    # The one mode that an admin allows it, or None for whichever is booked. Its time-sliced
    # profiles mix, by their placements, only if this is "memory_slicing".
    chosen_mode: Mapped[str | None] = mapped_column(String(32))
    # The time-slicing policy that an admin chose, or None for the host's.
    scheduler: Mapped[str | None] = mapped_column(String(32))
    # The mode that it is in, if its host tells.
    current_mode: Mapped[str | None] = mapped_column(String(32))
    alias: Mapped[str | None] = mapped_column(String(32))
    pool_id: Mapped[int | None] = mapped_column(ForeignKey("card_pools.id"))
    # A change of mode or pool is in force for bookings at once. It counts as queued, and can be
    # undone to these, while a session from before `queued_at` is still on the card.
    queued_at: Mapped[Moment | None]
    former_mode: Mapped[str | None] = mapped_column(String(32))
    former_pool_id: Mapped[int | None] = mapped_column(ForeignKey("card_pools.id"))
    faulty: Mapped[bool] = mapped_column(default=False)
    # What its last health reading holds against it.
    ailment: Mapped[str | None] = mapped_column(Text)
    # The fatal Xids that it last showed, which do not cordon again.
    seen_xids: Mapped[list[str]] = mapped_column(JSON, default=list)
    missing_since: Mapped[Moment | None]
    # What its host said that could not be understood.
    unreadable: Mapped[str | None] = mapped_column(Text)
    # The end of the last booking that other people's devices keep off it.
    blocked_until: Mapped[Moment | None]
    # Why nothing can be placed on it just now, in words for an admin.
    obstacle: Mapped[str | None] = mapped_column(Text)
    # The profile of each device on it that someone else made.
    foreign_devices: Mapped[list[str]] = mapped_column(JSON, default=list)
    # The running domains that hold those.
    foreign_holders: Mapped[list[str]] = mapped_column(JSON, default=list)

    node: Mapped[Node] = relationship(back_populates="cards")
    pool: Mapped[CardPool | None] = relationship(foreign_keys=[pool_id])
    former_pool: Mapped[CardPool | None] = relationship(foreign_keys=[former_pool_id])
    profiles: Mapped[list["CardProfile"]] = relationship(
        back_populates="card", cascade="all, delete-orphan", order_by="CardProfile.id"
    )

    @hybrid_property
    def usable(self) -> bool:
        return self.present and not self.removed and self.obstacle is None

    @usable.inplace.expression
    @classmethod
    def _usable(cls) -> ColumnElement[bool]:
        return and_(cls.present, ~cls.removed, cls.obstacle.is_(None))

    @property
    def label(self) -> str:
        return self.alias or f"{self.model} #{self.position}"


class CardProfile(Base):
    __tablename__ = "card_profiles"
    __table_args__ = (UniqueConstraint("card_id", "profile"),)

    id: Mapped[Id]
    card_id: Mapped[int] = mapped_column(ForeignKey("cards.id"))
    profile: Mapped[str] = mapped_column(String(120))
    # None until the host has been able to tell.
    seats: Mapped[int | None]
    vram_mib: Mapped[int | None]
    mode: Mapped[str] = mapped_column(String(32))
    # Where sizes mix (MIG, memory slicing), a seat covers `size` slots from one of `starts`.
    size: Mapped[int | None]
    starts: Mapped[list[int]] = mapped_column(JSON, default=list)
    # The most that one desktop can have, if the host tells.
    per_desktop: Mapped[int | None]
    enabled: Mapped[bool] = mapped_column(default=False, index=True)

    card: Mapped[Card] = relationship(back_populates="profiles")


class Resource(Base):
    """A profile as people see and book it."""

    __tablename__ = "resources"

    id: Mapped[Id]
    profile: Mapped[str] = mapped_column(String(120), unique=True)
    name: Mapped[str] = mapped_column(String(120))
    description: Mapped[str] = mapped_column(String(500), default="")
    family: Mapped[str] = mapped_column(String(80), default=DEFAULT_FAMILY)
    # The most seats in use at once, as for the vGPU licences owned.
    seat_cap: Mapped[int | None]
    share_list_id: Mapped[int] = mapped_column(ForeignKey("share_lists.id"))

    share_list: Mapped[ShareList] = relationship()


class ForeignDomain(Base):
    """A domain on a node that is not one of our desktops, and so could be adopted."""

    __tablename__ = "foreign_domains"
    __table_args__ = (UniqueConstraint("node_id", "uuid"),)

    id: Mapped[Id]
    node_id: Mapped[int] = mapped_column(ForeignKey("nodes.id"))
    uuid: Mapped[str] = mapped_column(String(36))
    name: Mapped[str] = mapped_column(Text)
    memory_mib: Mapped[int]
    vcpus: Mapped[int]
    running: Mapped[bool]

    node: Mapped[Node] = relationship()
