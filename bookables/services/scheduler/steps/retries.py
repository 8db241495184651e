"""Records the outcome of a step on its task, and decides what follows from a failure."""

import logging
from datetime import datetime

from sqlalchemy import select

from bookables import clock
from bookables.core.i18n import N_
from bookables.core.lifecycle import retry_delay
from bookables.core.messages import Message
from bookables.db import db, require_writing
from bookables.models.set_aside import Duty
from bookables.models.tasks import Task, TaskKind, TaskState
from bookables.services.base import events, isolation, task_schedule
from bookables.services.bookings import seat_moves, transitions
from bookables.services.resources import inventory
from bookables.services.scheduler import task_admin
from bookables.services.scheduler.steps.results import Done, Fail, Skip, StepResult, Wait, wait
from hypervisor.errors import DomainMissing, HostError, HostUnreachable, OutcomeUnknown

log = logging.getLogger(__name__)

# After this many failures, the admins are told. Also, then and at each multiple of it, a task that
# powers a desktop gives up, and a booking that has not started tries another card.
FAILURES_BEFORE_ESCALATION = 3


def record_outcome(
    task: Task, revision: int, run_at: datetime, outcome: StepResult | Exception
) -> None:
    """Records what a step returned or raised.

    `revision` and `run_at` are the task's values from when the step began. If the task has been
    planned anew since then, the outcome is out of date and is dropped. If it has only been brought
    forward, a `Wait` does not put it off again.
    """
    require_writing()
    if isinstance(outcome, HostUnreachable) and task.node:
        inventory.record_unreachable(task.node, str(outcome))
        task_schedule.inspect_soon(task.node)
    elif isinstance(outcome, Done) and task.state is TaskState.SKIPPED:
        _close(task, TaskState.DONE, outcome.note)
    elif task.revision == revision:
        brought_forward_to = task.run_at
        _apply(task, outcome)
        if isinstance(outcome, Wait) and brought_forward_to != run_at:
            task.run_at = min(task.run_at, brought_forward_to)


def _apply(task: Task, outcome: StepResult | Exception) -> None:
    match outcome:
        case Done(note):
            _close(task, TaskState.DONE, note)
        case Skip(note):
            _close(task, TaskState.SKIPPED, note)
        case Fail(error):
            _give_up(task, error)
        case Wait(until, note):
            task.run_at, task.note, task.error = until, note, None
        case OutcomeUnknown():
            # The call may still take effect, so nothing is released, and the step runs again.
            _apply(task, wait(2, N_("Waiting for the node to confirm.")))
        case _:
            _back_off(task, outcome)


def describe(task: Task) -> str:
    """Names the task for the log."""
    return f"Task {task.id} ({task.kind}, booking {task.booking_id or 'none'})"


def _close(task: Task, state: TaskState, note: str | None) -> None:
    log.info("%s is %s", describe(task), state)
    task.state, task.note, task.error, task.finished_at = state, note, None, clock.now()


def _give_up(task: Task, error: str) -> None:
    log.warning("%s is given up: %s", describe(task), error)
    task.state, task.error, task.finished_at = TaskState.FAILED, error, clock.now()
    if task.desktop:
        task.desktop.error = error


def _back_off(task: Task, error: Exception) -> None:
    """Counts a failure, and schedules the next try after a delay that grows with each."""
    cause = str(error) if isinstance(error, HostError) else N_("An internal error. See the log.")
    log.warning("%s failed: %s", describe(task), cause)
    task.failures += 1
    task.error, task.run_at = cause, clock.now() + retry_delay(task.failures)
    if task.node and task.kind in (TaskKind.START, TaskKind.POWER_ON):
        # The node may have lost the device, which an inspection would find and repair.
        task_schedule.inspect_soon(task.node)
    if task.failures % FAILURES_BEFORE_ESCALATION:
        return
    if task.booking_id is None:
        _escalate(task, error, cause)
    else:
        # What broke the step can break this too, and the failure must still be recorded.
        booking_ids = [task.booking_id]
        isolation.for_each(
            Duty.RESCUE_BOOKINGS, booking_ids, lambda _: _escalate(task, error, cause)
        )


def _escalate(task: Task, error: Exception, cause: str) -> None:
    """Tells people of a task that keeps failing, and gives it up or tries another card."""
    if task.failures == FAILURES_BEFORE_ESCALATION:
        key = "site.desktop_step_failing" if task.desktop else "site.step_failing"
        desktop = task.desktop and task.desktop.name
        alert = Message(key, step=task_admin.LABELS[task.kind], desktop=desktop, cause=cause)
        events.notify_admins("failure", alert, task.booking)
    if task.kind in task_schedule.POWER_KINDS:
        _give_up(task, cause)
    elif task.kind in task_schedule.START_KINDS and task.booking and task.booking.is_open:
        transitions.notify_of_delay(task.booking, cause)
        if task.booking.desktop.power.is_off and not isinstance(error, DomainMissing):
            seat_moves.relocate(task.booking, avoiding=_tried_cards(task))


def _tried_cards(task: Task) -> set[int]:
    tried = select(Task.card_id).filter_by(booking_id=task.booking_id, kind=TaskKind.PREPARE)
    return set(filter(None, db.session.scalars(tried)))
