"""Inventory status: what the latest polls and heartbeats amount to."""

from collections.abc import Collection
from datetime import datetime, timedelta

from sqlalchemy import select

from bookables import clock
from bookables.core.inventory import (
    FRESH_INTERVALS,
    Extent,
    Reading,
    Status,
    extent_of,
    status_of,
)
from bookables.db import db
from bookables.models.fleets import Agent
from bookables.models.hardware import Card, CardProfile, Node
from hypervisor.model import Inventory
from hypervisor.reports import Report, report_of

# The longest that workers leave between two inspections of a node.
POLL_INTERVAL = timedelta(seconds=20)


def note_poll(node: Node, inventory: Inventory) -> None:
    """Call inside `writing`."""
    node.polled_at = clock.real_now()
    if node.first_report is None and not inventory.problem:
        node.registered_at, node.first_report = node.polled_at, report_of(inventory).to_json()


def extent_of_report(report: Report) -> Extent:
    if report.gpus is None:
        return Extent.NONE
    return extent_of([group.problem is None for group in report.gpus])


def heartbeat_of(agent: Agent) -> Reading:
    extent = extent_of_report(Report.from_json(agent.report))
    return Reading(agent.read_at, timedelta(seconds=agent.interval_seconds), extent)


def readings_of(node: Node) -> list[Reading]:
    found = [heartbeat_of(node.agent)] if node.agent else []
    if node.polled_at:
        extent = extent_of([not card.unreadable for card in node.cards if card.present])
        found.append(
            Reading(node.polled_at, POLL_INTERVAL, Extent.NONE if node.cards_error else extent)
        )
    return found


def status_of_node(node: Node) -> Status:
    return status_of(readings_of(node), clock.real_now())


def silent(nodes: Collection[Node]) -> set[int]:
    """Those that workers cannot reach, or that have not been read lately: no start now there."""
    now = clock.real_now()
    return {node.id for node in nodes if node.error or _is_overdue(node, now)}


def _is_overdue(node: Node, now: datetime) -> bool:
    # The first test spares most requests the loading of cards and agents.
    if node.polled_at is None or now - node.polled_at <= FRESH_INTERVALS * POLL_INTERVAL:
        return False
    return status_of(readings_of(node), now) in (Status.STALE, Status.UNKNOWN)


def might_offer(nodes: Collection[Node], profile: str) -> bool:
    """Whether hardware whose state is unknown could turn out to have seats of the profile."""
    if any(node.read_at is None or (node.cards_error and not node.cards) for node in nodes):
        return True
    unread = select(Card.id).join(CardProfile).filter_by(profile=profile, enabled=True)
    unread = unread.where(Card.unreadable.is_not(None), ~Card.removed)
    return bool(db.session.scalar(unread.where(Card.node_id.in_([n.id for n in nodes])).limit(1)))
