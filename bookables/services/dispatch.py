"""Hands due tasks to jobs. A claim lapses unless its job renews it, so a crash loses nothing."""

import secrets
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from sqlalchemy import func, select, update

from bookables import clock
from bookables.core.lifecycle import BookingState
from bookables.db import db, stop_reading, writing
from bookables.models.bookings import Booking
from bookables.models.hardware import Node
from bookables.models.tasks import Task, TaskKind, TaskState
from bookables.services import life

LEASE = timedelta(seconds=10)
JOBS_PER_NODE = 2
_ORDER = {kind: rank for rank, kind in enumerate(TaskKind)}

# The ids of tasks that must run one after another.
Lane = list[int]


def claim_due() -> list[str]:
    """Claims what can run now, and returns one claim for each job to start."""
    if not _startable():
        return []
    with writing():
        claims = []
        for tasks in _startable().values():
            claims.append(claim := secrets.token_hex(16))
            _take(tasks, claim)
        return claims


def claim_more(claim: str, node_id: int | None) -> list[Lane]:
    """Lets a job go on to the steps that its own have made possible."""
    if node_id not in _free(_claimed()):
        return []
    with writing():
        tasks = _free(_claimed()).get(node_id, [])
        _take(tasks, claim)
        return _lanes(tasks)


def begin(claim: str) -> tuple[int | None, list[Lane]]:
    """The node and the work of a claim. A lapsed claim has none."""
    with writing():
        tasks = [task for task in _claimed() if task.claim == claim]
        _take(tasks, claim)
        return (tasks[0].node_id if tasks else None), _lanes(tasks)


def renew(claim: str) -> None:
    with writing():
        renewal = update(Task).filter_by(claim=claim).values(claimed_until=clock.real_now() + LEASE)
        db.session.execute(renewal)


def next_due() -> datetime | None:
    later = (Task.state == TaskState.PENDING) & (Task.run_at > clock.now())
    return db.session.scalar(select(func.min(Task.run_at)).where(later))


def mark_missed() -> None:
    """Needs no worker and no host, so it happens whatever is down."""
    over = select(Booking).where(
        Booking.state == BookingState.CONFIRMED, Booking.ends_at <= clock.now()
    )
    if db.session.scalar(over.limit(1)):
        with writing():
            for booking in db.session.scalars(over).all():
                life.miss(booking)
    stop_reading()


def _claimed() -> Sequence[Task]:
    held = (Task.claim > "") & (Task.claimed_until > clock.real_now())
    return db.session.scalars(select(Task).where(held)).all()


def _silent_nodes() -> set[int | None]:
    return set(db.session.scalars(select(Node.id).where(Node.error.is_not(None))))


def _free(claimed: Sequence[Task]) -> dict[int | None, list[Task]]:
    """Due tasks by node, in lanes that no job has. A silent node is only inspected."""
    due = select(Task).where(Task.state == TaskState.PENDING, Task.run_at <= clock.now())
    tasks = db.session.scalars(due.order_by(Task.run_at)).all()
    busy = {task.lane for task in claimed}
    silent = _silent_nodes() if tasks else set()
    node_of_lane: dict[str, int | None] = {}
    free = defaultdict(list)
    for task in tasks:
        if task.lane in busy or (task.node_id in silent and task.kind is not TaskKind.INSPECT):
            continue
        # A desktop's steps can name two nodes that share its disk.
        if node_of_lane.setdefault(task.lane, task.node_id) == task.node_id:
            free[task.node_id].append(task)
    return free


def _startable() -> dict[int | None, list[Task]]:
    claimed = _claimed()
    free = _free(claimed)
    silent = _silent_nodes() if free else set()
    jobs = defaultdict(set)
    for task in claimed:
        jobs[task.node_id].add(task.claim)
    # However many hosts are dead, together they tie up one worker.
    probing = any(jobs[node_id] for node_id in silent)
    startable = {}
    for node_id, tasks in free.items():
        if len(jobs[node_id]) < JOBS_PER_NODE and not (probing and node_id in silent):
            startable[node_id] = tasks
            probing = probing or node_id in silent
    return startable


def _take(tasks: Iterable[Task], claim: str) -> None:
    until = clock.real_now() + LEASE
    for task in tasks:
        task.claim, task.claimed_until = claim, until


def _lanes(tasks: Iterable[Task]) -> list[Lane]:
    lanes = defaultdict(list)
    for task in sorted(tasks, key=lambda task: (_ORDER[task.kind], task.due_at, task.id)):
        lanes[task.lane].append(task.id)
    return list(lanes.values())
