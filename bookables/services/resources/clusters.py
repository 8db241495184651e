"""Polls Kubernetes and Slurm fleets, one at a time."""

from datetime import datetime, timedelta
from pathlib import Path

from sqlalchemy import select

from bookables import clock
from bookables.core.messages import Message
from bookables.core.node_status import Extent
from bookables.db import db, fetch_all, fetch_rows, stop_reading, writing
from bookables.models.fleets import ClusterNode, Fleet, FleetKind
from bookables.services.base import events
from bookables.settings import current_settings
from hypervisor.clusters import LIMIT_SECONDS, NodeListing, kubernetes, slurm
from hypervisor.errors import HostError, HostUnreachable

POLL_INTERVAL = timedelta(seconds=60)
# If a poll's job is lost, the next poll can begin after this long.
LEASE = timedelta(seconds=LIMIT_SECONDS * 2)
_CLUSTERS = select(Fleet.id).where(Fleet.kind.in_([kind for kind in FleetKind if kind.is_cluster]))


def config_folder() -> Path:
    """Returns the folder in which the operator keeps the clusters' configuration files."""
    return current_settings().home / "clusters"


def claim_due() -> int | None:
    """Claims the next fleet that is due for a poll, and returns its id, or None if none is due."""
    if _next_due(clock.real_now()) is None:
        return None
    with writing():
        if fleet := _next_due(now := clock.real_now()):
            fleet.polling_until, fleet.poll_due_at = now + LEASE, now + POLL_INTERVAL
        return fleet.id if fleet else None


def poll(fleet_id: int) -> None:
    """Reads the cluster and stores its nodes. This can be slow, so only workers call it."""
    if (fleet := db.session.get(Fleet, fleet_id)) is None:
        return
    kind_and_config = fleet.kind, fleet.config
    stop_reading()
    answer = _read(*kind_and_config)
    with writing():
        if fleet := db.session.get(Fleet, fleet_id):
            fleet.polling_until = None
            if (fleet.kind, fleet.config) == kind_and_config:
                _record(fleet, answer)


def _next_due(now: datetime) -> Fleet | None:
    fleets = [db.session.get_one(Fleet, key) for (key,) in fetch_rows(_CLUSTERS)]
    if any(fleet.polling_until and fleet.polling_until > now for fleet in fleets):
        return None
    due = [fleet for fleet in fleets if fleet.poll_due_at is None or fleet.poll_due_at <= now]
    return min(due, key=lambda fleet: fleet.poll_due_at or now - LEASE, default=None)


def _read(kind: FleetKind, config: str) -> NodeListing | HostError:
    path = config_folder() / config
    if config and not path.is_file():
        return HostError(f"The workers find no file at {path}.")
    try:
        if kind is FleetKind.SLURM:
            return slurm.read(path if config else None)
        return kubernetes.read(path)
    except HostError as error:
        return error


def _record(fleet: Fleet, answer: NodeListing | HostError) -> None:
    now = clock.real_now()
    if isinstance(answer, HostError):
        if fleet.error is None:
            events.notify_admins(
                "host_down",
                Message("hardware.fleet_unreadable", fleet=fleet.name, cause=str(answer)),
            )
        fleet.error = str(answer)
        # If the cluster is unreachable, its last reading is kept and becomes stale.
        if not isinstance(answer, HostUnreachable):
            fleet.read_at, fleet.extent = now, Extent.NONE
        return
    fleet.read_at, fleet.error = now, answer.incomplete_reason
    fleet.extent = Extent.SOME if answer.incomplete_reason else Extent.ALL
    rows = {row.name: row for row in fetch_all(select(ClusterNode).filter_by(fleet_id=fleet.id))}
    for name, report in answer.nodes.items():
        row = rows.pop(name, None) or ClusterNode(fleet_id=fleet.id, name=name)
        row.read_at, row.report = now, report.to_json()
        # A node counts as registered from the first report that lists its GPUs.
        if row.first_report is None or (row.first_report["gpus"] is None and report.gpus):
            row.registered_at, row.first_report = now, row.report
        db.session.add(row)
    for row in () if answer.incomplete_reason else rows.values():
        db.session.delete(row)
