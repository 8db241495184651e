"""Tells how fresh a node's inventory is, from its latest poll and its agent's heartbeat."""

from collections.abc import Collection
from datetime import timedelta

from sqlalchemy import bindparam, select
from sqlalchemy.orm import selectinload

from bookables import clock
from bookables.core.node_status import (
    FRESH_INTERVALS,
    Extent,
    Reading,
    ReadingStatus,
    extent_of,
    status_of,
)
from bookables.db import fetch_all, fetch_rows, require_writing
from bookables.models.hardware import Agent, Card, CardProfile, Node
from hypervisor.model import Inventory
from hypervisor.reports import Report, report_of

# Workers inspect each node at least this often.
POLL_INTERVAL = timedelta(seconds=60)
_UNREAD = (
    select(Card.node_id)
    .join(CardProfile)
    .where(Card.unreadable.is_not(None), ~Card.removed)
    .where(CardProfile.profile == bindparam("profile"), CardProfile.enabled)
)


def record_poll(node: Node, inventory: Inventory) -> None:
    """Records that the node answered a poll, and keeps its first good inventory as a report."""
    require_writing()
    node.polled_at = clock.real_now()
    if node.first_report is None and not inventory.problem:
        node.registered_at, node.first_report = node.polled_at, report_of(inventory).to_json()


def extent_of_report(report: Report) -> Extent:
    """Returns whether all, some or none of the report's GPUs could be read."""
    if report.gpus is None:
        return Extent.NONE
    return extent_of([group.problem is None for group in report.gpus])


def heartbeat_of(agent: Agent) -> Reading:
    extent = extent_of_report(Report.from_json(agent.report))
    return Reading(agent.read_at, timedelta(seconds=agent.interval_seconds), extent)


def readings_of(node: Node) -> list[Reading]:
    """Returns the node's latest heartbeat and its latest poll, where it has them."""
    found = [heartbeat_of(node.agent)] if node.agent else []
    if node.polled_at:
        extent = extent_of([not card.unreadable for card in node.cards if card.present])
        found.append(
            Reading(node.polled_at, POLL_INTERVAL, Extent.NONE if node.cards_error else extent)
        )
    return found


def status_of_node(node: Node) -> ReadingStatus:
    return status_of(readings_of(node), clock.real_now())


def is_current(status: ReadingStatus) -> bool:
    """Returns whether an inventory is recent enough to start a desktop on its node."""
    return status not in (ReadingStatus.STALE, ReadingStatus.UNKNOWN)


def unreachable_or_stale(nodes: Collection[Node]) -> set[int]:
    """Returns the ids of the nodes that do not answer, or that have not been read lately."""
    now, node_ids = clock.real_now(), {node.id for node in nodes if node.error}
    since = now - FRESH_INTERVALS * POLL_INTERVAL
    # Cards and agents are loaded only for the nodes whose poll is overdue.
    if late := [node.id for node in nodes if node.polled_at and node.polled_at < since]:
        related = (selectinload(Node.cards), selectinload(Node.agent))
        for node in fetch_all(select(Node).where(Node.id.in_(late)).options(*related)):
            if not is_current(status_of(readings_of(node), now)):
                node_ids.add(node.id)
    return node_ids


def might_offer(nodes: Collection[Node], profile: str) -> bool:
    """Returns whether a node or card that could not be read may have seats of the profile."""
    nodes = [node for node in nodes if node.deleted_at is None]
    if any(node.read_at is None or (node.cards_error and not node.cards) for node in nodes):
        return True
    unread = {node_id for (node_id,) in fetch_rows(_UNREAD, profile=profile)}
    return any(node.id in unread for node in nodes)
