"""Describes each fleet and its nodes for admins, in the same form for every kind of fleet."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import select
from sqlalchemy.orm import selectinload

from bookables import clock
from bookables.core.i18n import _
from bookables.core.node_status import Extent, Reading, ReadingStatus, combined_status, status_of
from bookables.db import fetch_all
from bookables.models.fleets import ClusterNode, Fleet
from bookables.models.hardware import Agent, Node
from bookables.models.people import User
from bookables.services.base import permissions
from bookables.services.hardware import freshness
from bookables.services.people import share_lists
from bookables.services.people.share_lists import ShareNames
from bookables.services.resources import clusters, fleets
from hypervisor.reports import GpuGroup, Report


@dataclass(frozen=True)
class FleetNode:
    """A libvirt node, a cluster's node, or a node that has joined and awaits confirmation."""

    name: str
    status: ReadingStatus
    report: Report
    read_at: datetime | None
    registered_at: datetime | None
    first_report: Report | None
    problem: str | None = None
    node: Node | None = None
    agent: Agent | None = None

    @property
    def has_credential(self) -> bool:
        return self.agent is not None

    @property
    def awaits_confirmation(self) -> bool:
        return self.agent is not None and self.node is None

    @property
    def cards(self) -> int | None:
        return None if self.status is ReadingStatus.UNKNOWN else self.report.cards


@dataclass(frozen=True)
class FleetView:
    fleet: Fleet
    share: ShareNames
    status: ReadingStatus
    nodes: Sequence[FleetNode]

    @property
    def node_count(self) -> int | None:
        """The number of nodes, or None for a cluster that has not been listed in full."""
        listed = not self.fleet.kind.is_cluster or self.fleet.extent == Extent.ALL
        return len(self._counted) if listed else None

    @property
    def cards(self) -> int | None:
        """The number of cards, or None unless the number is known for every node."""
        complete = self.node_count is not None and all(m.cards is not None for m in self._counted)
        return self.cards_known if complete else None

    @property
    def cards_known(self) -> int:
        """The number of cards that are known. The fleet may have more."""
        read = (member for member in self._counted if member.status is not ReadingStatus.UNKNOWN)
        return sum(group.cards or 0 for member in read for group in member.report.gpus or ())

    @property
    def statuses(self) -> dict[str, int]:
        counts = Counter(member.status for member in self.nodes)
        return {status: counts[status] for status in ReadingStatus if counts[status]}

    @property
    def _counted(self) -> list[FleetNode]:
        """The nodes, one for each name. A node that is joining again is otherwise listed twice."""
        return list({member.name: member for member in reversed(self.nodes)}.values())


def all_fleets(actor: User) -> list[FleetView]:
    permissions.require_admin(actor)
    return _views(
        fetch_all(select(Fleet).options(selectinload(Fleet.share_list)).order_by(Fleet.id))
    )


def view_of(actor: User, fleet_id: int) -> FleetView:
    return _views([fleets.get_fleet(actor, fleet_id)])[0]


def _views(found: Sequence[Fleet]) -> list[FleetView]:
    now, by_id = clock.real_now(), {fleet.id: fleet for fleet in found}
    members: dict[int, list[FleetNode]] = {key: [] for key in by_id}
    listed = select(ClusterNode).where(ClusterNode.fleet_id.in_(by_id))
    for row in fetch_all(listed.order_by(ClusterNode.id)):
        members[row.fleet_id].append(_of_cluster(by_id[row.fleet_id], row, now))
    nodes = select(Node).where(Node.fleet_id.in_(by_id)).order_by(Node.id)
    for node in fetch_all(nodes.options(selectinload(Node.cards), selectinload(Node.agent))):
        members[node.fleet.id].append(_of_node(node, now))
    waiting = select(Agent).where(Agent.fleet_id.in_(by_id), Agent.node_id.is_(None))
    for agent in fetch_all(waiting.order_by(Agent.id)):
        members[agent.fleet_id].append(_of_agent(agent, now))
    name_of = share_lists.name_lookup(
        [share for fleet in found for share in fleets.shares_of(fleet)]
    )
    shared = {fleet.id: share_lists.names_of(fleets.shares_of(fleet), name_of) for fleet in found}
    return [
        FleetView(fleet, shared[key], _status(fleet, members[key], now), members[key])
        for key, fleet in by_id.items()
    ]


def _status(fleet: Fleet, members: Sequence[FleetNode], now: datetime) -> ReadingStatus:
    if not fleet.kind.is_cluster:
        return combined_status([member.status for member in members])
    if fleet.read_at is None or fleet.extent is None:
        return ReadingStatus.UNKNOWN
    own = status_of([Reading(fleet.read_at, clusters.POLL_INTERVAL, Extent(fleet.extent))], now)
    if own is ReadingStatus.FRESH and any(
        member.status is not ReadingStatus.FRESH for member in members
    ):
        return ReadingStatus.PARTIAL
    return own


def _of_cluster(fleet: Fleet, row: ClusterNode, now: datetime) -> FleetNode:
    report = Report.from_json(row.report)
    extent = Extent.NONE if fleet.extent == Extent.NONE else freshness.extent_of_report(report)
    status = status_of([Reading(row.read_at, clusters.POLL_INTERVAL, extent)], now)
    problem = report.problem or _card_problem(report)
    if report.silent:
        problem = _("The cluster has lost touch with it.")
        status = status if status is ReadingStatus.UNKNOWN else ReadingStatus.STALE
    first = Report.from_json(row.first_report)
    return FleetNode(row.name, status, report, row.read_at, row.registered_at, first, problem)


def _of_agent(agent: Agent, now: datetime) -> FleetNode:
    report = Report.from_json(agent.report)
    return FleetNode(
        agent.name,
        status_of([freshness.heartbeat_of(agent)], now),
        report,
        agent.read_at,
        agent.registered_at,
        Report.from_json(agent.first_report),
        report.problem or _card_problem(report),
        agent=agent,
    )


def _of_node(node: Node, now: datetime) -> FleetNode:
    found, agent = freshness.readings_of(node), node.agent
    report = _as_polled(node)
    # A heartbeat has more detail than a poll, so it is shown if it is fresh, or if the poll found
    # out nothing about the cards.
    if agent and (
        report.gpus is None
        or status_of([freshness.heartbeat_of(agent)], now) is ReadingStatus.FRESH
    ):
        report = Report.from_json(agent.report)
    unreachable = _("Workers cannot reach it. %(error)s", error=node.error) if node.error else None
    return FleetNode(
        node.name,
        status_of(found, now),
        report,
        max((reading.at for reading in found), default=None),
        node.registered_at,
        Report.from_json(node.first_report) if node.first_report else None,
        unreachable or node.cards_error or report.problem or _card_problem(report),
        node,
        agent,
    )


def _as_polled(node: Node) -> Report:
    """Builds a report from what the workers last read of the node."""
    if node.read_at is None or node.cards_error:
        return Report(memory_mib=node.memory_mib)
    cards = [
        GpuGroup(card.model, 1, card.vram_mib, simulated=card.simulated, problem=card.unreadable)
        for card in node.cards
        if card.present
    ]
    return Report(cards, memory_mib=node.memory_mib)


def _card_problem(report: Report) -> str | None:
    with_problem = (group for group in report.gpus or () if group.problem)
    return next((f"{group.model or _('A card')}: {group.problem}" for group in with_problem), None)


def describe_gpus(report: Report | None) -> list[str]:
    """Describes the report's GPUs, with one line for each model."""
    if report is None or report.gpus is None:
        return []
    by_model: dict[str | None, list[GpuGroup]] = {}
    for group in report.gpus:
        by_model.setdefault(group.model, []).append(group)
    lines = []
    for model, groups in by_model.items():
        cards = Report(groups).cards
        if cards:
            text = f"{cards} × {model or _('unnamed model')}"
        elif model:
            text = _("%(model)s, number not reported", model=model)
        else:
            text = _("Cards, number not reported")
        slices = sum((Counter(group.slices) for group in groups), Counter[str]())
        slice_counts = ", ".join(f"{count} × {kind}" for kind, count in slices.items())
        lines.append(f"{text} ({slice_counts})" if slice_counts else text)
    return lines or [_("No GPUs")]


def describe_health(report: Report) -> list[str]:
    """Describes the GPUs' average load, highest temperature and memory errors, where known."""

    def known(name: str) -> list[int]:
        return [value for g in report.gpus or () if (value := getattr(g, name)) is not None]

    load, heat, errors = map(known, ("utilisation_percent", "celsius", "uncorrected_errors"))
    return [
        *([_("%(percent)s%% load", percent=round(sum(load) / len(load)))] if load else []),
        *([_("up to %(degrees)s °C", degrees=max(heat))] if heat else []),
        *([_("uncorrected memory errors: %(count)s", count=sum(errors))] if any(errors) else []),
    ]
