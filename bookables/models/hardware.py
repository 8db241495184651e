from typing import TypedDict

from sqlalchemy import JSON, ForeignKey, String, Text, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column, relationship

from bookables.core.priorities import DEFAULT_FAMILY
from bookables.db import Base
from bookables.models.columns import Id, Moment
from bookables.models.shares import ShareList


class SimulatedCard(TypedDict):
    model: str
    # Enabled when the card is first seen.
    profiles: list[str]


class Fleet(Base):
    __tablename__ = "fleets"

    id: Mapped[Id]
    name: Mapped[str] = mapped_column(String(80), unique=True)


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
    # The rest is as the host last reported it.
    memory_mib: Mapped[int | None]
    read_at: Mapped[Moment | None]
    # Why the host does not answer; None while it does.
    error: Mapped[str | None] = mapped_column(Text)

    fleet: Mapped[Fleet] = relationship()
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
    # The profile of each device on it that someone else made.
    foreign_devices: Mapped[list[str]] = mapped_column(JSON, default=list)

    node: Mapped[Node] = relationship(back_populates="cards")
    profiles: Mapped[list["CardProfile"]] = relationship(
        back_populates="card", cascade="all, delete-orphan", order_by="CardProfile.id"
    )

    @property
    def label(self) -> str:
        return f"{self.model} #{self.position}"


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
