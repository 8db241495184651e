from enum import StrEnum
from typing import TYPE_CHECKING, Any

from sqlalchemy import JSON, ForeignKey, String, Text, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column, relationship

from bookables.db import Base
from bookables.models.columns import Id, Moment, text_enum
from bookables.models.shares import ShareList

if TYPE_CHECKING:
    from bookables.models.hardware import Node

# A `hypervisor.reports.Report`, as JSON.
StoredReport = dict[str, Any]


class FleetKind(StrEnum):
    LOCAL = "local"
    NODE = "node"
    KUBERAY = "kuberay"
    SLURM = "slurm"

    @property
    def is_cluster(self) -> bool:
        """A cluster is only read, and takes no desktops."""
        return self in (FleetKind.KUBERAY, FleetKind.SLURM)


class Purpose(StrEnum):
    """What a desktop is for. A fleet's capabilities are the purposes that it allows."""

    DESKTOPS = "desktops"
    TRAINING = "training"
    SERVING = "serving"
    ENVIRONMENTS = "environments"

    @property
    def label(self) -> str:
        return "Hosting environments" if self is Purpose.ENVIRONMENTS else self.capitalize()


class Fleet(Base):
    """Times in this file are real time, since they are about processes."""

    __tablename__ = "fleets"

    id: Mapped[Id]
    name: Mapped[str] = mapped_column(String(80), unique=True)
    kind: Mapped[FleetKind] = mapped_column(text_enum(FleetKind), default=FleetKind.NODE)
    capabilities: Mapped[list[str]] = mapped_column(JSON, default=lambda: list(Purpose))
    # Its visibility. None is everyone.
    share_list_id: Mapped[int | None] = mapped_column(ForeignKey("share_lists.id"))
    # The rest is for clusters. The name of a kubeconfig or a slurm.conf in the home's `clusters`.
    config: Mapped[str] = mapped_column(String(120), default="")
    poll_due_at: Mapped[Moment | None]
    polling_until: Mapped[Moment | None]
    # When it last answered, and how much of the answer could be used: a `core.inventory.Extent`.
    read_at: Mapped[Moment | None]
    extent: Mapped[str | None] = mapped_column(String(32))
    # What went wrong in the last poll.
    error: Mapped[str | None] = mapped_column(Text)

    share_list: Mapped[ShareList | None] = relationship()


class ClusterNode(Base):
    """A machine of a Kubernetes or Slurm cluster."""

    __tablename__ = "cluster_nodes"
    __table_args__ = (UniqueConstraint("fleet_id", "name"),)

    id: Mapped[Id]
    fleet_id: Mapped[int] = mapped_column(ForeignKey("fleets.id", ondelete="CASCADE"))
    name: Mapped[str] = mapped_column(String(255))
    registered_at: Mapped[Moment]
    first_report: Mapped[StoredReport] = mapped_column(JSON)
    read_at: Mapped[Moment]
    report: Mapped[StoredReport] = mapped_column(JSON)


class JoinToken(Base):
    __tablename__ = "join_tokens"

    id: Mapped[Id]
    fleet_id: Mapped[int] = mapped_column(ForeignKey("fleets.id", ondelete="CASCADE"))
    digest: Mapped[str] = mapped_column(String(64), unique=True)
    # In the site's time.
    expires_at: Mapped[Moment]
    used: Mapped[bool] = mapped_column(default=False)

    fleet: Mapped[Fleet] = relationship()


class Agent(Base):
    """A host that has joined. It becomes a node once an admin confirms its address."""

    __tablename__ = "agents"

    id: Mapped[Id]
    fleet_id: Mapped[int] = mapped_column(ForeignKey("fleets.id", ondelete="CASCADE"))
    node_id: Mapped[int | None] = mapped_column(ForeignKey("nodes.id"), unique=True)
    name: Mapped[str] = mapped_column(String(80), unique=True)
    # Of its credential. Revoking that deletes the row.
    digest: Mapped[str] = mapped_column(String(64), unique=True)
    # On the host's own word, so it is only ever shown to an admin.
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


class CapacitySample(Base):
    """Sums of the counts taken of one model's cards in one quarter of an hour."""

    __tablename__ = "capacity_samples"

    # Quarters of an hour since 1970, in the site's time.
    quarter: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    model: Mapped[str] = mapped_column(String(255), primary_key=True)
    counts: Mapped[int]
    held: Mapped[int]
    available: Mapped[int]
