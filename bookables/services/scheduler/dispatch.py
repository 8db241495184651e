"""Hands due tasks to jobs. A claim lapses unless its job renews it, so a crash loses nothing."""

import secrets
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import bindparam, func, select, update

from bookables import clock
from bookables.core.lifecycle import BookingState
from bookables.db import db, fetch_rows, require_writing, writing
from bookables.models.bookings import Booking
from bookables.models.hardware import Node
from bookables.models.tasks import Task, TaskKind, TaskState
from bookables.services.bookings import transitions

LEASE = timedelta(seconds=10)
JOBS_PER_NODE = 2
_ORDER = {kind: rank for rank, kind in enumerate(TaskKind)}

# The ids of tasks that must run one after another.
Lane = list[int]


class _Entry(NamedTuple):
    """What dispatching reads of a task."""

    id: int
    kind: TaskKind
    due_at: datetime
    claim: str | None
    node_id: int | None
    booking_id: int | None
    desktop_id: int | None
    card_id: int | None
    copy_id: int | None

    @property
    def lane(self) -> tuple[str, int | None]:
        if self.copy_id is not None:
            return "image", self.copy_id
        if self.card_id is not None:
            return "card", self.card_id
        if self.node_id is None:
            return "notices", self.booking_id
        if self.desktop_id is not None:
            return "desktop", self.desktop_id
        return self.kind, self.node_id


_NOW = bindparam("now", type_=Task.run_at.type)
_PENDING = Task.state == TaskState.PENDING
_ENTRIES = select(*(getattr(Task, name) for name in _Entry._fields))
_CLAIMED = _ENTRIES.where(Task.claim > "", Task.claimed_until > _NOW)
_DUE = _ENTRIES.where(_PENDING, Task.run_at <= _NOW).order_by(Task.run_at)
_NEXT_DUE = select(func.min(Task.run_at)).where(_PENDING, Task.run_at > _NOW)
_SILENT = select(Node.id).where(Node.error.is_not(None))
_TAKE = update(Task).where(Task.id.in_(bindparam("ids")))
_RENEW = update(Task).where(Task.claim == bindparam("held"))
_OVER = select(Booking.id).where(Booking.state == BookingState.CONFIRMED, Booking.ends_at <= _NOW)


def has_work() -> bool:
    """Takes no lock."""
    return bool(_Queue().startable())


def claim_due() -> list[str]:
    """Claims what can run now, and returns one claim for each job to start."""
    with writing():
        claims = []
        for tasks in _Queue().startable().values():
            claims.append(claim := secrets.token_hex(16))
            _take(tasks, claim)
        return claims


def claim_more(claim: str, node_id: int | None) -> list[Lane]:
    """Lets a job go on to the steps that its own have made possible."""
    if node_id not in _Queue().free:
        return []
    with writing():
        tasks = _Queue().free.get(node_id, [])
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
        values = {"held": claim, "claimed_until": clock.real_now() + LEASE}
        db.session.connection().execute(_RENEW, values)


def next_due() -> datetime | None:
    moment: datetime | None = fetch_rows(_NEXT_DUE, now=clock.now())[0][0]
    return moment


def mark_missed() -> None:
    """Needs no worker and no host, so it happens whatever is down."""
    if fetch_rows(_OVER, now=clock.now()):
        with writing():
            for (key,) in fetch_rows(_OVER, now=clock.now()):
                transitions.miss(db.session.get_one(Booking, key))


class _Queue:
    """The tasks that are due, as read just now."""

    def __init__(self) -> None:
        due = [_Entry(*row) for row in fetch_rows(_DUE, now=clock.now())]
        self._claimed = _claimed() if due else []
        self._silent = {row.id for row in fetch_rows(_SILENT)} if due else set()
        # By node, in lanes that no job has. A silent node is only inspected.
        self.free: dict[int | None, list[_Entry]] = defaultdict(list)
        busy = {task.lane for task in self._claimed}
        node_of_lane: dict[object, int | None] = {}
        for task in due:
            barred = task.node_id in self._silent and task.kind is not TaskKind.INSPECT
            if barred or task.lane in busy:
                continue
            # A desktop's steps can name two nodes that share its disk.
            if node_of_lane.setdefault(task.lane, task.node_id) == task.node_id:
                self.free[task.node_id].append(task)

    def startable(self) -> dict[int | None, list[_Entry]]:
        jobs = defaultdict(set)
        for task in self._claimed:
            jobs[task.node_id].add(task.claim)
        # However many hosts are dead, together they tie up one worker.
        probing = any(jobs[node_id] for node_id in self._silent)
        startable = {}
        for node_id, tasks in self.free.items():
            if len(jobs[node_id]) < JOBS_PER_NODE and not (probing and node_id in self._silent):
                startable[node_id] = tasks
                probing = probing or node_id in self._silent
        return startable


def _claimed() -> list[_Entry]:
    return [_Entry(*row) for row in fetch_rows(_CLAIMED, now=clock.real_now())]


def _take(tasks: Sequence[_Entry], claim: str) -> None:
    require_writing()
    values = {"claim": claim, "claimed_until": clock.real_now() + LEASE}
    db.session.connection().execute(_TAKE, {"ids": [task.id for task in tasks], **values})


def _lanes(tasks: Iterable[_Entry]) -> list[Lane]:
    lanes = defaultdict(list)
    for task in sorted(tasks, key=lambda task: (_ORDER[task.kind], task.due_at, task.id)):
        lanes[task.lane].append(task.id)
    return list(lanes.values())
