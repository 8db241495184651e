"""Nodes, their agents, cards and profiles, and the resources that people book."""

from typing import NotRequired, TypedDict

from sqlalchemy import JSON, ColumnElement, ForeignKey, String, Text, UniqueConstraint, and_
from sqlalchemy.ext.hybrid import hybrid_property
from sqlalchemy.orm import Mapped, mapped_column, relationship

from bookables.core.priorities import DEFAULT_FAMILY
from bookables.db import Base
from bookables.models.card_pools import CardPool
from bookables.models.columns import Id, Moment, unique_unless_deleted
from bookables.models.fleets import Fleet, StoredReport
from bookables.models.shares import ShareList


class SimulatedCard(TypedDict):
    """One entry of `Node.simulated_cards`."""

    model: str
    # The profiles to enable when the card is first seen.
    profiles: list[str]


class CardChoice(TypedDict):
    """The mode and scheduler that the site file chooses for some cards of a node."""

    # The cards are named by a UUID, a PCI address or a model.
    card: str
    mode: NotRequired[str]
    scheduler: NotRequired[str]


class Agent(Base):
    """The agent of a computer that has joined a fleet.

    The computer becomes a `Node` once an admin confirms its address. Its times are in real time.
    """

    __tablename__ = "agents"

    id: Mapped[Id]
    fleet_id: Mapped[int] = mapped_column(ForeignKey("fleets.id", ondelete="CASCADE"))
    node_id: Mapped[int | None] = mapped_column(ForeignKey("nodes.id"), unique=True)
    name: Mapped[str] = mapped_column(String(80), unique=True)
    # The hash of the agent's credential. Revoking the credential deletes this row.
    digest: Mapped[str] = mapped_column(String(64), unique=True)
    # The libvirt address that the agent proposed. It is not trusted, so it is only shown to an
    # admin.
    proposed_uri: Mapped[str] = mapped_column(String(500))
    # The network address from which it joined, as the site saw it.
    joined_from: Mapped[str] = mapped_column(String(64))
    registered_at: Mapped[Moment]
    first_report: Mapped[StoredReport] = mapped_column(JSON)
    read_at: Mapped[Moment]
    report: Mapped[StoredReport] = mapped_column(JSON)
    interval_seconds: Mapped[int]

    fleet: Mapped[Fleet] = relationship()
    node: Mapped["Node | None"] = relationship(back_populates="agent")


class Node(Base):
    """A computer with cards, on which the site runs desktops through libvirt."""

    __tablename__ = "nodes"
    __table_args__ = (unique_unless_deleted("nodes", "name"),)

    id: Mapped[Id]
    name: Mapped[str] = mapped_column(String(80))
    # When an admin removed the node. From then on it is in no fleet, and its cards are removed.
    deleted_at: Mapped[Moment | None]
    fleet_id: Mapped[int | None] = mapped_column(ForeignKey("fleets.id"))
    # Nodes with the same URI share one libvirt, and so can use the same disks.
    uri: Mapped[str] = mapped_column(String(500))
    simulated_cards: Mapped[list[SimulatedCard]] = mapped_column(JSON, default=list)
    simulated_memory_mib: Mapped[int | None]
    # What identifies the node's simulated cards and their state, and so must outlast a change of
    # name. None means the name.
    simulation_key: Mapped[str | None] = mapped_column(String(100))
    # Each of these profiles is enabled on a card of this node when the card first offers it.
    wanted_profiles: Mapped[list[str]] = mapped_column(JSON, default=list)
    card_choices: Mapped[list[CardChoice]] = mapped_column(JSON, default=list)
    # How to run the node's host helper. None means by the same route as libvirt, locally or by SSH.
    helper: Mapped[str | None] = mapped_column(String(500))
    # Whether a vGPU may draw the desktop's console.
    gpu_display: Mapped[bool] = mapped_column(default=True)
    # A drained node takes no new work, but its sessions run to their end.
    drained: Mapped[bool] = mapped_column(default=False)
    # The address of the node's DCGM exporter. If it is None, the host helper is asked for metrics.
    exporter: Mapped[str | None] = mapped_column(String(500))
    # Why the node is cordoned. None of its cards takes work until an admin lifts the cordon.
    cordon: Mapped[str | None] = mapped_column(Text)
    # Why its load and health could not be read.
    telemetry_error: Mapped[str | None] = mapped_column(Text)
    # The remaining columns are as the node last reported them.
    has_helper: Mapped[bool] = mapped_column(default=False)
    # Why its cards cannot be read, although libvirt answers.
    cards_error: Mapped[str | None] = mapped_column(Text)
    memory_mib: Mapped[int | None]
    processor: Mapped[str | None] = mapped_column(String(255))
    read_at: Mapped[Moment | None]
    # The same moment as `read_at` in real time, which decides whether the reading is stale.
    polled_at: Mapped[Moment | None]
    # When the node was first read, and what it reported then.
    registered_at: Mapped[Moment | None]
    first_report: Mapped[StoredReport | None] = mapped_column(JSON(none_as_null=True))
    # Why the node is unreachable. This is None while it answers.
    error: Mapped[str | None] = mapped_column(Text)

    fleet: Mapped[Fleet] = relationship()
    agent: Mapped[Agent | None] = relationship(back_populates="node")
    cards: Mapped[list["Card"]] = relationship(back_populates="node", order_by="Card.id")


class Card(Base):
    """One physical GPU."""

    __tablename__ = "cards"
    __table_args__ = (UniqueConstraint("node_id", "uid"),)

    id: Mapped[Id]
    node_id: Mapped[int] = mapped_column(ForeignKey("nodes.id"))
    # What identifies the card on its node: its UUID, if it has one.
    uid: Mapped[str] = mapped_column(String(255))
    address: Mapped[str] = mapped_column(String(255))
    # The node's cards are numbered from 0, in the order in which they were found.
    position: Mapped[int]
    model: Mapped[str] = mapped_column(String(255))
    vram_mib: Mapped[int | None]
    mechanism: Mapped[str] = mapped_column(String(32))
    simulated: Mapped[bool]
    # Whether the node still reports the card.
    present: Mapped[bool] = mapped_column(default=True)
    # Whether an admin has removed the card. Its row stays, because history refers to it.
    removed: Mapped[bool] = mapped_column(default=False)
    # Whether the card can be booked only inside pinned plans.
    planned_only: Mapped[bool] = mapped_column(default=False)
    # The only mode that an admin allows on the card. None allows whichever is booked. Time-sliced
    # profiles of different sizes can share the card only if this is "memory_slicing".
    chosen_mode: Mapped[str | None] = mapped_column(String(32))
    # The time-slicing policy that an admin chose. None leaves the node's own policy.
    scheduler: Mapped[str | None] = mapped_column(String(32))
    # The mode that the card is in now, if its node reports that.
    current_mode: Mapped[str | None] = mapped_column(String(32))
    alias: Mapped[str | None] = mapped_column(String(32))
    pool_id: Mapped[int | None] = mapped_column(ForeignKey("card_pools.id"))
    # A change of mode or pool applies to bookings at once. But while a session that began before
    # `queued_at` is still on the card, the change is shown as queued, and it can be undone by going
    # back to `former_mode` and `former_pool_id`.
    queued_at: Mapped[Moment | None]
    former_mode: Mapped[str | None] = mapped_column(String(32))
    former_pool_id: Mapped[int | None] = mapped_column(ForeignKey("card_pools.id"))
    # Whether an admin has marked the card as faulty.
    faulty: Mapped[bool] = mapped_column(default=False)
    # The problem that the card's last health reading showed, if any.
    ailment: Mapped[str | None] = mapped_column(Text)
    # The fatal Xid messages in the last reading. They are kept so that the same messages do not
    # cordon the node a second time.
    seen_xids: Mapped[list[str]] = mapped_column(JSON, default=list)
    missing_since: Mapped[Moment | None]
    # Why the node's report of this card could not be understood.
    unreadable: Mapped[str | None] = mapped_column(Text)
    # If devices that someone else made keep bookings off the card, this is when the last of those
    # bookings ends.
    blocked_until: Mapped[Moment | None]
    # Why nothing can be placed on the card at present, as a message for admins.
    obstacle: Mapped[str | None] = mapped_column(Text)
    # The profile of each device on the card that someone else made.
    foreign_devices: Mapped[list[str]] = mapped_column(JSON, default=list)
    # The names of the running domains that use those devices.
    foreign_holders: Mapped[list[str]] = mapped_column(JSON, default=list)
    # The uids of the cards that NVLink joins into one group with this card, its own included. It is
    # empty for a card that has no link.
    nvlink_group: Mapped[list[str]] = mapped_column(JSON, default=list)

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

    @property
    def linked_cards(self) -> list["Card"]:
        """The cards of its NVLink group, itself included, or none if it has no link."""
        if not self.nvlink_group:
            return []
        return [card for card in self.node.cards if card.uid in self.nvlink_group]


class CardProfile(Base):
    """A profile that one card offers, and whether an admin has enabled it there."""

    __tablename__ = "card_profiles"
    __table_args__ = (UniqueConstraint("card_id", "profile"),)

    id: Mapped[Id]
    card_id: Mapped[int] = mapped_column(ForeignKey("cards.id"))
    profile: Mapped[str] = mapped_column(String(120))
    # This is None until the node has been able to report the number.
    seats: Mapped[int | None]
    vram_mib: Mapped[int | None]
    mode: Mapped[str] = mapped_column(String(32))
    # Where sizes mix (MIG, memory slicing), a seat covers `size` slots from one of `starts`.
    size: Mapped[int | None]
    starts: Mapped[list[int]] = mapped_column(JSON, default=list)
    # The most seats of this profile that one desktop can have, if the node reports a limit.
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
    # The family of priority rules that applies to it. Pages call this its Rule.
    family: Mapped[str] = mapped_column(String(80), default=DEFAULT_FAMILY)
    # The most seats that may be in use at once, such as the number of vGPU licences owned.
    seat_cap: Mapped[int | None]
    share_list_id: Mapped[int] = mapped_column(ForeignKey("share_lists.id"))

    share_list: Mapped[ShareList] = relationship()


class ForeignDomain(Base):
    """A domain on a node that is not one of the site's desktops, and so could be adopted."""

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
