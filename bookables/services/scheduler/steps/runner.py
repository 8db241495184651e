"""Runs steps up to their next slow call, and records their results.

Many sequences advance in one transaction, which is far cheaper than one transaction for each.
"""

import logging
from collections.abc import Generator, Sequence
from concurrent.futures import Future
from contextlib import suppress

from sqlalchemy import bindparam, select
from sqlalchemy.orm import joinedload, selectinload

from bookables import clock
from bookables.db import before_commit, db, fetch_all, require_writing, stop_reading, writing
from bookables.models.bookings import Booking, Seat
from bookables.models.desktops import Desktop
from bookables.models.devices import GpuDevice
from bookables.models.hardware import Card, Node, Resource
from bookables.models.people import User
from bookables.models.tasks import Task, TaskState
from bookables.services.resources import node_removal
from bookables.services.scheduler import dispatch
from bookables.services.scheduler.steps import retries
from bookables.services.scheduler.steps.connection import HostConnection
from bookables.services.scheduler.steps.context import SlowCall, Step, StepGenerator
from bookables.services.scheduler.steps.registry import STEPS
from bookables.services.scheduler.steps.results import StepResult, Wait
from bookables.services.storage import host_specs
from hypervisor.errors import HostError
from hypervisor.model import HostConfig

log = logging.getLogger(__name__)

_TASKS = select(Task).where(Task.id.in_(bindparam("ids")))
_NODES = select(Node).where(Node.id.in_(bindparam("ids")))
_NODES_WITH_CARDS = _NODES.options(selectinload(Node.cards))
# Loads everything that a booking's steps read. A query in the middle of a step would flush that
# step's changes by themselves, instead of together with those of the other steps.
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
# With fewer bookings than this, it is quicker to let the steps load only what they touch.
_MIN_BOOKINGS_TO_PRELOAD = 3


def connections_to(node_ids: Sequence[int | None]) -> dict[int | None, HostConnection]:
    """Prepares a connection to each node, without opening it yet."""
    configs: dict[int | None, HostConfig] = {
        node.id: host_specs.config_of(node) for node in fetch_all(_NODES, ids=node_ids)
    }
    stop_reading()
    return {node_id: HostConnection(configs.get(node_id)) for node_id in node_ids}


class TaskSequence:
    """Claimed tasks that run one after another, with the paused step of the first."""

    def __init__(self, task_ids: Sequence[int], claim: str, node_id: int | None) -> None:
        self.task_ids, self._claim, self.node_id = list(task_ids), claim, node_id
        # The slow call at which the step is paused. The job makes it, and puts its outcome in
        # `answer`.
        self.call: SlowCall | None = None
        self.answer: Future[object] | None = None
        # After an internal error, each sequence of the failed transaction gets transactions of its
        # own, so that only the faulty task fails.
        self.isolated = False
        self._step: StepGenerator[None] | None = None
        self._error: Exception | None = None

    def advance(self) -> None:
        """Runs the sequence until a step yields a slow call, or no task is left.

        An isolated sequence also stops after each task, so that an error can be traced to one task.
        """
        require_writing()
        answer, self.answer, self.call = self.answer, None, None
        fault = answer.exception() if answer else None
        # A step handles only `HostError`. Any other error drops the step and fails its task.
        if isinstance(fault, Exception) and not isinstance(fault, HostError):
            answer, self._step, self._error = None, None, fault
        while self.task_ids:
            task = db.session.get(Task, self.task_ids[0])
            if task and task.claim == self._claim:
                self._step = work = self._step or self._run(task)
                with suppress(StopIteration):
                    if answer and fault:
                        self.call = work.throw(fault)
                    else:
                        self.call = work.send(answer.result() if answer else None)
                    return
            answer = self._step = self._error = None
            del self.task_ids[0]
            if self.isolated:
                return

    def start_over(self, task_ids: list[int], error: Exception, *, at_fault: bool) -> None:
        """Forgets the paused step after a rollback, so that `task_ids` run again from their top.

        If the sequence is `at_fault`, its first task is recorded as failed instead of being run.
        """
        if at_fault and self._error:
            raise error
        self.task_ids, self.isolated, self._error = task_ids, True, error if at_fault else None
        self.call = self.answer = self._step = None

    def _run(self, task: Task) -> StepGenerator[None]:
        """Runs the task's step if it is still due, releases its claim, and records the outcome."""
        revision, run_at = task.revision, task.run_at
        due = task.state is TaskState.PENDING and run_at <= clock.now()
        outcome: StepResult | Exception | None = self._error
        if outcome:
            log.error("%s failed", retries.describe(task), exc_info=self._error)
        elif due and task.node_id == self.node_id and not node_removal.drop_if_not_allowed(task):
            try:
                work = STEPS[task.kind](Step(task))
                outcome = (yield from work) if isinstance(work, Generator) else work
            except HostError as error:
                outcome = error

        def finish(*_: object) -> None:
            task.claim = task.claimed_until = None
            if outcome:
                retries.record_outcome(task, revision, run_at, outcome)

        if dispatch.is_shared(self._claim) and isinstance(outcome, Wait):
            # The polls' tasks are then saved together, instead of each before the next one's query.
            before_commit(finish, task.id)
        else:
            finish()


def advance(sequences: Sequence[TaskSequence]) -> None:
    """Advances the sequences: the isolated ones one by one, and the others in one transaction.

    This raises only if a failure cannot even be recorded, as when the database is down.
    """
    together = [sequence for sequence in sequences if not sequence.isolated]
    for group in filter(
        None, [together, *([sequence] for sequence in sequences if sequence.isolated)]
    ):
        before = [(sequence, list(sequence.task_ids)) for sequence in group]
        try:
            with writing():
                # SQLAlchemy's session forgets rows to which nothing refers, so this variable keeps
                # them loaded.
                _held = _preload(group)
                for sequence in group:
                    sequence.advance()
        except Exception as error:
            for sequence, task_ids in before:
                sequence.start_over(task_ids, error, at_fault=sequence.isolated)


def _preload(sequences: Sequence[TaskSequence]) -> list[object]:
    """Loads in a few queries the rows that the next steps of the sequences will read."""
    tasks = fetch_all(_TASKS, ids=[key for sequence in sequences for key in sequence.task_ids[:2]])
    if len(node_ids := list({sequence.node_id for sequence in sequences})) > 1:
        return [*tasks, *fetch_all(_NODES_WITH_CARDS, ids=node_ids)]
    ids = list({task.booking_id for task in tasks if task.booking_id})
    if len(ids) < _MIN_BOOKINGS_TO_PRELOAD:
        return [*tasks]
    return [*tasks, *db.session.scalars(_BOOKINGS, {"ids": ids}).unique()]
