"""Serves metrics to Prometheus. None is kept in memory, so every web process gives the same."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from redis import RedisError
from rq import Queue
from sqlalchemy import ColumnElement, func, select

from bookables import broker, clock
from bookables.core.lifecycle import BookingState
from bookables.db import db
from bookables.models.bookings import Booking, Seat
from bookables.models.hardware import Resource
from bookables.models.people import User
from bookables.models.refusals import RefusedRequest
from bookables.models.tasks import Task, TaskKind, TaskState
from bookables.services.base import permissions
from bookables.services.base.site import get_site
from bookables.services.hardware import catalog
from bookables.services.monitoring import site_health

LAST_HOUR = timedelta(hours=1)


def exposition(actor: User) -> bytes:
    """Returns all metrics, in Prometheus's text format."""
    permissions.require_admin(actor)
    registry = CollectorRegistry()
    registry.register(_SiteCollector())
    return generate_latest(registry)


def _gauge(name: str, description: str, label: str, values: dict[str, float]) -> Metric:
    family = GaugeMetricFamily(f"bookables_{name}", description, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family


class _SiteCollector(Collector):
    def collect(self) -> Iterator[Metric]:
        yield from self._tasks()
        yield from self._seats()
        down = {problem.part for problem in site_health.problems()}
        parts = ("redis", "scheduler", "workers", "dispatch", "libvirt")
        yield _gauge("up", "1 if it works.", "part", {p: float(p not in down) for p in parts})

    def _tasks(self) -> Iterator[Metric]:
        now = clock.now()

        def count(*conditions: ColumnElement[bool]) -> float:
            return db.session.scalar(select(func.count(Task.id)).where(*conditions)) or 0

        starts = select(Task.due_at, Task.began_at).where(
            Task.kind == TaskKind.START, Task.due_at > now - LAST_HOUR
        )
        rows = db.session.execute(starts)
        delays = sorted((began - due).total_seconds() for due, began in rows if began)
        yield _gauge(
            "start_delay_seconds",
            "From a booking's start to the start call, over the last hour.",
            "quantile",
            {str(q): delays[round(q * (len(delays) - 1))] for q in (0.5, 0.95, 1) if delays},
        )
        pending = Task.state == TaskState.PENDING
        tasks = {
            "due": count(pending, Task.run_at <= now),
            "retrying": count(pending, Task.error.is_not(None)),
            "failed": count(Task.state == TaskState.FAILED, Task.due_at > now - LAST_HOUR),
        }
        yield _gauge("tasks", "Tasks now; failed ones over the last hour.", "state", tasks)
        with suppress(RedisError):
            queue = Queue(
                broker.queue_name(get_site().key), broker.connect(broker.SHORT_TIMEOUT_SECONDS)
            )
            yield GaugeMetricFamily("bookables_queue_depth", "Jobs that wait.", queue.count)

    def _seats(self) -> Iterator[Metric]:
        offered: dict[str, float] = {o.resource.profile: o.seats for o in catalog.offers()}
        none = dict.fromkeys(offered, 0.0)
        held = select(Resource.profile, func.count()).join(Booking).join(Seat)
        held = held.where(Booking.state == BookingState.ACTIVE).group_by(Resource.profile)
        refused = (
            select(RefusedRequest.profile, func.count())
            .where(RefusedRequest.created_at > clock.now() - LAST_HOUR)
            .group_by(RefusedRequest.profile)
        )
        yield _gauge("seats", "Seats if all its cards carried the profile.", "profile", offered)
        for name, description, query in (
            ("seats_in_use", "Seats that sessions hold.", held),
            ("refusals", "Requests refused for want of a seat, over the last hour.", refused),
        ):
            yield _gauge(name, description, "profile", none | dict(db.session.execute(query).all()))
