"""Decides which due tasks can run now, and claims them for jobs.

A claim is a random token written on the tasks of one job. It lapses unless the job renews it, so
after a crash the tasks are simply claimed again.

Tasks that concern the same card, desktop or image copy form a sequence, and run one after another.
Different sequences run side by side.

A job has the tasks of one node. The exception is the regular polls, which are most of an idle
site's work: several nodes share a job for them, and so share its transactions.
"""

import secrets
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from itertools import chain
from typing import NamedTuple

from sqlalchemy import bindparam, func, select, update

from bookables import clock
from bookables.core.lifecycle import BookingState
from bookables.core.wallclock import EARLIEST
from bookables.db import db, fetch_all, fetch_rows, require_writing, writing
from bookables.models.bookings import Booking
from bookables.models.hardware import Node
from bookables.models.set_aside import Duty
from bookables.models.tasks import Task, TaskKind, TaskState
from bookables.services.base import isolation
from bookables.services.bookings import transitions

LEASE = timedelta(seconds=10)
JOBS_PER_NODE = 2
NODES_POLLED_TOGETHER = 10
_POLLS = (TaskKind.INSPECT, TaskKind.MEASURE)
# The claim of a job that polls several nodes begins with this.
_SHARED = "polls-"
_ORDER = {kind: rank for rank, kind in enumerate(TaskKind)}

# The tasks of one sequence, in the order in which they run.
TaskIds = list[int]


class _TaskRow(NamedTuple):
    """The columns of a task that dispatching needs."""

    id: int
    kind: TaskKind
    due_at: datetime
    claim: str | None
    node_id: int | None
    booking_id: int | None
    desktop_id: int | None
    card_id: int | None
    copy_id: int | None
    iso_id: int | None

    @property
    def sequence_key(self) -> tuple[str, int | None]:
        """Tasks with the same key belong to one sequence, and never run at the same time."""
        # A guest can be slow to answer, which must not hold up the tasks that stop it.
        if self.kind is TaskKind.RUN_COMMAND:
            return "command", self.booking_id
        if self.copy_id is not None:
            return "image", self.copy_id
        if self.iso_id is not None:
            return "iso", self.iso_id
        if self.card_id is not None:
            return "card", self.card_id
        if self.node_id is None:
            return "notices", self.booking_id
        if self.desktop_id is not None:
            return "desktop", self.desktop_id
        return self.kind, self.node_id


_NOW = bindparam("now", type_=Task.run_at.type)
_PENDING = Task.state == TaskState.PENDING
_TASK_ROWS = select(*(getattr(Task, name) for name in _TaskRow._fields))
_CLAIMED = _TASK_ROWS.where(Task.claim > "", Task.claimed_until > _NOW)
_DUE = _TASK_ROWS.where(_PENDING, Task.run_at <= _NOW).order_by(Task.run_at)
_ANY_UNCLAIMED = (
    select(Task.id)
    .where(_PENDING, Task.run_at <= _NOW, Task.node_id.is_not_distinct_from(bindparam("node")))
    .where(Task.claimed_until.is_(None) | (Task.claimed_until <= bindparam("real_now")))
    .limit(1)
)
_FIRST_DUE = select(func.min(Task.run_at)).where(_PENDING, Task.run_at > _NOW)
_UNREACHABLE = select(Node.id).where(Node.error.is_not(None))
_CLAIM = update(Task).where(Task.id.in_(bindparam("ids")))
_RENEW = update(Task).where(Task.claim.in_(bindparam("held")))
_NEVER_STARTED = select(Booking.id).where(
    Booking.state == BookingState.CONFIRMED, Booking.ends_at <= _NOW
)


def has_work() -> bool:
    """Whether `claim_due` would start a job. This takes no lock."""
    return bool(_DueTasks().startable())


def claim_due() -> list[str]:
    """Claims what can run now, and returns one claim for each job to start."""
    with writing():
        claims = []
        for tasks in _DueTasks().new_jobs():
            prefix = _SHARED if len({task.node_id for task in tasks}) > 1 else ""
            claims.append(claim := prefix + secrets.token_hex(13))
            _claim(tasks, claim)
        return claims


def claim_only(kind: TaskKind, node_id: int) -> str | None:
    """Claims the node's due tasks of one kind, for a command that runs them without a worker."""
    with writing():
        busy = {task.sequence_key for task in _claimed()}
        due = fetch_rows(_DUE.filter_by(kind=kind, node_id=node_id), now=clock.now())
        if not (
            tasks := [task for row in due if (task := _TaskRow(*row)).sequence_key not in busy]
        ):
            return None
        _claim(tasks, claim := secrets.token_hex(16))
        return claim


def claim_more(claim: str, node_id: int | None) -> list[TaskIds]:
    """Adds the node's newly due tasks to a running job's claim, and returns them.

    One step often makes the next one due, and this saves starting another job for it.
    """
    if is_shared(claim):
        return []
    times = {"now": clock.now(), "real_now": clock.real_now()}
    # Every running job asks this several times a second, so a cheap query comes first.
    if not fetch_rows(_ANY_UNCLAIMED, node=node_id, **times):
        return []
    if node_id not in _DueTasks().unclaimed:
        return []
    with writing():
        tasks = _DueTasks().unclaimed.get(node_id, [])
        _claim(tasks, claim)
        return _in_sequences(tasks)


def is_shared(claim: str) -> bool:
    """Whether the claim is for the polls of several nodes. Its job takes no other tasks."""
    return claim.startswith(_SHARED)


def begin_job(claim: str) -> dict[int | None, list[TaskIds]]:
    """Renews a claim, and returns its sequences by node. A lapsed claim has none."""
    with writing():
        tasks = [task for task in _claimed() if task.claim == claim]
        _claim(tasks, claim)
        return {
            node_id: _in_sequences(task for task in tasks if task.node_id == node_id)
            for node_id in dict.fromkeys(task.node_id for task in tasks)
        }


def renew(claims: Sequence[str]) -> None:
    """Extends the claims by another lease."""
    with writing():
        values = {"held": claims, "claimed_until": clock.real_now() + LEASE}
        db.session.connection().execute(_RENEW, values)


def first_due(after: datetime = EARLIEST) -> datetime | None:
    """When the first pending task should run, if there is one. It may be overdue, or running."""
    moment: datetime | None = fetch_rows(_FIRST_DUE, now=after)[0][0]
    return moment


def mark_missed() -> None:
    """Marks as missed every booking that reached its end without starting.

    This is not a task, so it happens even while the workers or the nodes are down.
    """
    isolation.for_each(Duty.MARK_MISSED, fetch_all(_NEVER_STARTED, now=clock.now()), _mark_missed)


def _mark_missed(booking_id: int) -> None:
    with writing():
        if fetch_rows(_NEVER_STARTED.filter_by(id=booking_id), now=clock.now()):
            transitions.mark_missed(db.session.get_one(Booking, booking_id))


class _DueTasks:
    """A snapshot of the tasks that are due, and of the jobs that are running."""

    def __init__(self) -> None:
        due = [_TaskRow(*row) for row in fetch_rows(_DUE, now=clock.now())]
        self._claimed = _claimed() if due else []
        self._unreachable = {row.id for row in fetch_rows(_UNREACHABLE)} if due else set()
        # The due tasks of each node, leaving out the sequences that a job already has. On an
        # unreachable node, only the inspection may run.
        self.unclaimed: dict[int | None, list[_TaskRow]] = defaultdict(list)
        busy = {task.sequence_key for task in self._claimed}
        node_of_sequence: dict[object, int | None] = {}
        for task in due:
            must_wait = task.node_id in self._unreachable and task.kind is not TaskKind.INSPECT
            if must_wait or task.sequence_key in busy:
                continue
            # A desktop on shared storage can have tasks on two nodes. Only one node at a time gets
            # them.
            if node_of_sequence.setdefault(task.sequence_key, task.node_id) == task.node_id:
                self.unclaimed[task.node_id].append(task)

    def startable(self) -> dict[int | None, list[_TaskRow]]:
        """The tasks for which a new job may start, by node."""
        jobs = defaultdict(set)
        for task in self._claimed:
            # A shared job takes no other tasks, so a slow poll in it must not keep them waiting.
            if not is_shared(task.claim or ""):
                jobs[task.node_id].add(task.claim)
        return {
            node_id: tasks
            for node_id, tasks in self.unclaimed.items()
            if len(jobs[node_id]) < JOBS_PER_NODE
        }

    def new_jobs(self) -> list[list[_TaskRow]]:
        """The tasks of each job that may start."""
        jobs, polls = [], []
        for node_id, tasks in self.startable().items():
            # A task that still has a claim was in a job that died, perhaps because of this node.
            routine = all(task.kind in _POLLS and task.claim is None for task in tasks)
            if routine and node_id not in self._unreachable:
                polls.append(tasks)
            else:
                jobs.append(tasks)
        for first in range(0, len(polls), NODES_POLLED_TOGETHER):
            jobs.append(list(chain(*polls[first : first + NODES_POLLED_TOGETHER])))
        return jobs


def _claimed() -> list[_TaskRow]:
    return [_TaskRow(*row) for row in fetch_rows(_CLAIMED, now=clock.real_now())]


def _claim(tasks: Sequence[_TaskRow], claim: str) -> None:
    require_writing()
    values = {"claim": claim, "claimed_until": clock.real_now() + LEASE}
    db.session.connection().execute(_CLAIM, {"ids": [task.id for task in tasks], **values})


def _in_sequences(tasks: Iterable[_TaskRow]) -> list[TaskIds]:
    sequences = defaultdict(list)
    for task in sorted(tasks, key=lambda task: (_ORDER[task.kind], task.due_at, task.id)):
        sequences[task.sequence_key].append(task.id)
    return list(sequences.values())
