"""Takes many lanes to their next calls in one transaction, which is far cheaper than one each."""

import logging
from collections.abc import Generator, Sequence
from concurrent.futures import Future
from contextlib import suppress

from sqlalchemy import bindparam, select
from sqlalchemy.orm import joinedload, selectinload

from bookables import clock
from bookables.db import db, fetch_all, require_writing, stop_reading, writing
from bookables.models.bookings import Booking, Seat
from bookables.models.desktops import Desktop
from bookables.models.devices import GpuDevice
from bookables.models.hardware import Card, Node, Resource
from bookables.models.people import User
from bookables.models.tasks import Task, TaskState
from bookables.services.scheduler.steps import retries
from bookables.services.scheduler.steps.connection import HostLink
from bookables.services.scheduler.steps.context import Call, Step, Work
from bookables.services.scheduler.steps.registry import STEPS
from bookables.services.scheduler.steps.results import StepResult
from bookables.services.storage import host_specs
from hypervisor.errors import HostError

log = logging.getLogger(__name__)

_TASKS = select(Task).where(Task.id.in_(bindparam("ids")))
# All that a booking's steps read. A query in the midst of them would flush each lane by itself.
_BOOKINGS = (
    select(Booking)
    .where(Booking.id.in_(bindparam("ids")))
    .options(
        joinedload(Booking.desktop).selectinload(Desktop.node),
        joinedload(Booking.session),
        selectinload(Booking.owner).selectinload(User.groups),
        selectinload(Booking.resource).joinedload(Resource.share_list),
        selectinload(Booking.seats).selectinload(Seat.card).selectinload(Card.node),
        selectinload(Booking.devices).selectinload(GpuDevice.card),
        selectinload(Booking.tasks),
    )
)
# For fewer, reading only what is touched is quicker.
_WORTH_LOADING = 3


def link_to(node_id: int | None) -> HostLink:
    config = None if node_id is None else host_specs.config_of(db.session.get_one(Node, node_id))
    stop_reading()
    return HostLink(config)


class Lane:
    """Claimed tasks that run one after another."""

    def __init__(self, task_ids: Sequence[int], claim: str, node_id: int | None) -> None:
        self.task_ids, self._claim, self._node_id = list(task_ids), claim, node_id
        # What its step waits for, and in time what came of that.
        self.call: Call | None = None
        self.answer: Future[object] | None = None
        # Set by an internal error in its transaction, so that one lane's fault fails no other.
        self.alone = False
        self._work: Work[None] | None = None
        self._error: Exception | None = None

    def advance(self) -> None:
        """To its next call, or its end."""
        require_writing()
        answer, self.answer, self.call = self.answer, None, None
        fault = answer.exception() if answer else None
        if isinstance(fault, Exception) and not isinstance(fault, HostError):
            answer, self._work, self._error = None, None, fault
        while self.task_ids:
            task = db.session.get(Task, self.task_ids[0])
            if task and task.claim == self._claim:
                self._work = work = self._work or self._run(task)
                with suppress(StopIteration):
                    if answer and fault:
                        self.call = work.throw(fault)
                    else:
                        self.call = work.send(answer.result() if answer else None)
                    return
            answer = self._work = self._error = None
            del self.task_ids[0]
            if self.alone:
                return

    def start_over(self, task_ids: list[int], error: Exception, *, blamed: bool) -> None:
        """After a rollback, as after a crash. If `blamed`, its first task is recorded as failed."""
        if blamed and self._error:
            raise error
        self.task_ids, self.alone, self._error = task_ids, True, error if blamed else None
        self.call = self.answer = self._work = None

    def _run(self, task: Task) -> Work[None]:
        revision, run_at = task.revision, task.run_at
        due = task.state is TaskState.PENDING and run_at <= clock.now()
        outcome: StepResult | Exception | None = self._error
        if outcome:
            log.error("%s failed", retries.name_of(task), exc_info=self._error)
        elif due and task.node_id == self._node_id:
            try:
                work = STEPS[task.kind](Step(task))
                outcome = (yield from work) if isinstance(work, Generator) else work
            except HostError as error:
                outcome = error
        task.claim = task.claimed_until = None
        if outcome:
            retries.record(task, revision, run_at, outcome)


def advance(lanes: Sequence[Lane]) -> None:
    """Raises only if a failure cannot be recorded, as while the database is down."""
    together = [lane for lane in lanes if not lane.alone]
    for group in filter(None, [together, *([lane] for lane in lanes if lane.alone)]):
        before = [(lane, list(lane.task_ids)) for lane in group]
        try:
            with writing():
                # The session holds rows only weakly.
                _held = _load(group)
                for lane in group:
                    lane.advance()
        except Exception as error:
            for lane, task_ids in before:
                lane.start_over(task_ids, error, blamed=lane.alone)


def _load(lanes: Sequence[Lane]) -> list[object]:
    tasks = fetch_all(_TASKS, ids=[key for lane in lanes for key in lane.task_ids[:2]])
    ids = list({task.booking_id for task in tasks if task.booking_id})
    if len(ids) < _WORTH_LOADING:
        return [*tasks]
    return [*tasks, *db.session.scalars(_BOOKINGS, {"ids": ids}).unique()]
