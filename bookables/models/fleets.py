"""Fleets, the nodes of clusters, join tokens, and the history of capacity.

The times in this module are in real time, unless a comment says otherwise.
"""

from enum import StrEnum
from typing import Any

from sqlalchemy import JSON, ForeignKey, String, Text, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column, relationship

from bookables.core.i18n import _, pgettext
from bookables.db import Base
from bookables.models.columns import Id, Moment, text_enum
from bookables.models.shares import ShareList

# A `hypervisor.reports.Report`, as JSON.
StoredReport = dict[str, Any]


class FleetKind(StrEnum):
    LOCAL = "local"
    NODE = "node"
    KUBERAY = "kuberay"
    SLURM = "slurm"

    @property
    def is_cluster(self) -> bool:
        """Whether it is a cluster. The site only reads a cluster, and runs no desktops on it."""
        return self in (FleetKind.KUBERAY, FleetKind.SLURM)


class Purpose(StrEnum):
    """What a desktop is for. A fleet's capabilities are the purposes that it allows."""

    DESKTOPS = "desktops"
    TRAINING = "training"
    SERVING = "serving"
    ENVIRONMENTS = "environments"

    @property
    def label(self) -> str:
        return {
            Purpose.DESKTOPS: _("Desktops"),
            Purpose.TRAINING: pgettext("purpose", "Training"),
            Purpose.SERVING: pgettext("purpose", "Serving"),
            Purpose.ENVIRONMENTS: _("Hosting environments"),
        }[self]


class Fleet(Base):
    """A named set of nodes under one backend."""

    __tablename__ = "fleets"

    id: Mapped[Id]
    name: Mapped[str] = mapped_column(String(80), unique=True)
    kind: Mapped[FleetKind] = mapped_column(text_enum(FleetKind), default=FleetKind.NODE)
    # The `Purpose` values that desktops in this fleet may have.
    capabilities: Mapped[list[str]] = mapped_column(JSON, default=lambda: list(Purpose))
    # Who can see and use the fleet. None means everyone.
    share_list_id: Mapped[int | None] = mapped_column(ForeignKey("share_lists.id"))
    # The remaining columns are only for clusters. `config` is the name of a kubeconfig or a
    # slurm.conf in the `clusters` folder of the site's home.
    config: Mapped[str] = mapped_column(String(120), default="")
    poll_due_at: Mapped[Moment | None]
    # While a poll is running, no other starts before this time.
    polling_until: Mapped[Moment | None]
    # When the cluster last answered, and how complete the answer was, as a `core.inventory.Extent`.
    read_at: Mapped[Moment | None]
    extent: Mapped[str | None] = mapped_column(String(32))
    # What went wrong in the last poll.
    error: Mapped[str | None] = mapped_column(Text)

    share_list: Mapped[ShareList | None] = relationship()


class ClusterNode(Base):
    """A node of a Kubernetes or Slurm cluster."""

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
    """A secret with which one node's agent can join a fleet. Only its hash is stored."""

    __tablename__ = "join_tokens"

    id: Mapped[Id]
    fleet_id: Mapped[int] = mapped_column(ForeignKey("fleets.id", ondelete="CASCADE"))
    digest: Mapped[str] = mapped_column(String(64), unique=True)
    # This is by the site's clock, and not in real time.
    expires_at: Mapped[Moment]
    used: Mapped[bool] = mapped_column(default=False)

    fleet: Mapped[Fleet] = relationship()


class CapacitySample(Base):
    """How many cards of one model were in use during one quarter of an hour."""

    __tablename__ = "capacity_samples"

    # The number of quarters of an hour since 1970, by the site's clock.
    quarter: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    model: Mapped[str] = mapped_column(String(255), primary_key=True)
    # The cards are counted every minute, and `counts` is how often that happened. `held` and
    # `available` are sums over those counts, so dividing them by `counts` gives averages.
    counts: Mapped[int]
    held: Mapped[int]
    available: Mapped[int]
