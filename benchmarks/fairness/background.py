"""Cases in which a bad row or hung nodes get in the way of the scheduler and the workers."""

import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path

from sqlalchemy import String, literal, select, update

from benchmarks.campus.serving import until
from benchmarks.fairness.measuring import Bench, Case, Figure, next_hour
from bookables.core.spans import MINUTE, Span
from bookables.db import db, writing
from bookables.models.bookings import Booking
from bookables.models.hardware import Node
from bookables.models.set_aside import Duty, SetAsideRow
from bookables.models.tasks import Task, TaskKind, TaskState
from bookables.services.admin.sitefile.apply import apply_site
from bookables.services.admin.sitefile.schema import check_site
from hypervisor.model import SIMULATED_URI

HUNG_NODES = [f"hung{n}" for n in range(6)]
_HUNG = Node.name.in_(HUNG_NODES)
_INSPECTIONS = (
    (Task.kind == TaskKind.INSPECT)
    & (Task.state == TaskState.PENDING)
    & Task.node_id.in_(select(Node.id).where(_HUNG))
)


def bad_row(bench: Bench) -> Iterator[Figure]:
    """A booking that cannot be read is due to be marked as missed, just before another's start."""
    owner = bench.unused_desktop()
    bench.sign_in(f"u{owner}")
    undisturbed, start = bench.undisturbed_lateness(), next_hour()
    status, booking = bench.book(f"u{owner}", f"d{owner}", Span(start - 3 * MINUTE, start - MINUTE))
    assert status == 201, booking
    damage = update(Booking).filter_by(id=booking["id"])
    with writing():
        db.session.execute(damage.values(end_reason=literal("nonsense", String)))
    bench.prepare_start(number := bench.unused_desktop(), start)
    late = bench.lateness(number, start)
    until(1, select(SetAsideRow).filter_by(duty=Duty.MARK_MISSED, row_id=booking["id"]))
    with writing():
        db.session.execute(damage.values(end_reason=None))
    yield Figure("A booking that cannot be read: another's start, late by", late, undisturbed, 2)


def hung_nodes(bench: Bench) -> Iterator[Figure]:
    """Six nodes hang, with three workers. Their jobs are queued just ahead of a healthy node's."""
    path = bench.site.settings.home / "hung.sock"
    undisturbed = bench.undisturbed_lateness()
    apply_site(check_site({"nodes": [{"name": n, "uri": SIMULATED_URI} for n in HUNG_NODES]}))
    until(len(HUNG_NODES), select(Node.id).where(_HUNG, Node.read_at.is_not(None)))
    bench.prepare_start(number := bench.unused_desktop(), start := next_hour())
    with _hanging_from(path, start - timedelta(milliseconds=20)):
        late = bench.lateness(number, start)
        until(len(HUNG_NODES), select(Task.id).where(_INSPECTIONS, Task.claim > ""))
        yield Figure("Six nodes hang: a start on another node, late by", late, undisturbed, 2)
        # Each call that times out leaves a thread behind, for which its worker is replaced.
        bench.prepare_start(number := bench.unused_desktop(), start := next_hour())
        until(len(HUNG_NODES), select(Node.id).where(_HUNG, Node.error.is_not(None)))
        late = bench.lateness(number, start)
        yield Figure("Their calls time out: a start on another node, late by", late, undisturbed, 2)


@contextmanager
def _hanging_from(path: Path, moment: datetime) -> Iterator[None]:
    """Points the nodes at a libvirt socket that never answers. They are inspected at `moment`."""
    with socket.create_server(str(path), family=socket.AF_UNIX):
        # The inspections that moving the clock has made due must be over first.
        time.sleep(2)
        with writing():
            address = f"qemu+unix:///system?socket={path}"
            db.session.execute(update(Node).where(_HUNG).values(uri=address))
            db.session.execute(update(Task).where(_INSPECTIONS).values(run_at=moment))
        yield
        with writing():
            db.session.execute(update(Node).where(_HUNG).values(uri=SIMULATED_URI))
    path.unlink()


CASES: dict[str, Case] = {"bad-row": bad_row, "hung-nodes": hung_nodes}
