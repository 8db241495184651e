"""Runs one task, and records how it went."""

import logging
from collections.abc import Callable
from contextlib import nullcontext
from datetime import datetime

from sqlalchemy import select

from bookables import clock
from bookables.core.lifecycle import retry_delay
from bookables.db import db, stop_reading, writing
from bookables.models.hardware import Node
from bookables.models.tasks import Task, TaskKind, TaskState
from bookables.services import agenda, hosts, inventory, life, records
from bookables.services.steps import (
    cards,
    checking,
    closing,
    imaging,
    inspection,
    moving,
    opening,
    sweeping,
    upkeep,
    wishes,
)
from bookables.services.steps.context import Done, Fail, HostLink, Skip, Step, Verdict, Wait, wait
from bookables.services.steps.measuring import measure
from hypervisor.errors import DomainMissing, HostError, HostUnreachable, OutcomeUnknown

log = logging.getLogger(__name__)

# After this many failures people are told, and a booking that has not started tries another card.
PATIENCE = 3

STEPS: dict[TaskKind, Callable[[Step], Verdict]] = {
    TaskKind.CHECK_SEAT: checking.check_seat,
    TaskKind.PREPARE: cards.prepare,
    TaskKind.ATTACH: opening.attach,
    TaskKind.START: opening.start,
    TaskKind.WARN: closing.warn,
    TaskKind.STOP: closing.stop,
    TaskKind.DETACH: closing.detach,
    TaskKind.RELEASE: cards.release,
    TaskKind.SWEEP: sweeping.sweep,
    TaskKind.CREATE_DESKTOP: wishes.create_desktop,
    TaskKind.RESIZE_DESKTOP: wishes.resize_desktop,
    TaskKind.DELETE_DESKTOP: wishes.delete_desktop,
    TaskKind.LEAVE_NODE: moving.leave_node,
    TaskKind.COPY_IMAGE: imaging.copy_image,
    TaskKind.SAVE_IMAGE: imaging.save_image,
    TaskKind.DELETE_IMAGE: imaging.delete_image,
    TaskKind.READ_POOLS: imaging.read_pools,
    TaskKind.TELL_GUEST: wishes.tell_guest,
    TaskKind.POWER_ON: wishes.power_on,
    TaskKind.POWER_OFF: wishes.power_off,
    TaskKind.FORCE_OFF: wishes.force_off,
    TaskKind.ENABLE_PROFILE: upkeep.enable_profile,
    TaskKind.DELETE_PROFILE: upkeep.drain,
    TaskKind.REMOVE_CARD: upkeep.drain,
    TaskKind.MEASURE: measure,
    TaskKind.INSPECT: inspection.inspect,
}


def link_to(node_id: int | None) -> HostLink:
    config = None if node_id is None else hosts.config_of(db.session.get_one(Node, node_id))
    stop_reading()
    return HostLink(config)


def run_task(task_id: int, claim: str, node_id: int | None, link: HostLink) -> None:
    stop_reading()
    task = db.session.get_one(Task, task_id)
    if task.claim != claim:
        return
    revision, run_at = task.revision, task.run_at
    outcome: Verdict | Exception | None = None
    try:
        # A step that needs no host is one transaction with its record.
        with writing() if node_id is None else nullcontext():
            if (
                task.state is TaskState.PENDING
                and task.node_id == node_id
                and run_at <= clock.now()
            ):
                outcome = STEPS[task.kind](Step(task, link))
            _finish(task, claim, revision, run_at, outcome)
    except Exception as error:
        if not isinstance(error, HostError):
            log.exception("Task %s failed", task_id)
        _finish(task, claim, revision, run_at, error)


def _finish(
    task: Task, claim: str, revision: int, run_at: datetime, outcome: Verdict | Exception | None
) -> None:
    with writing():
        if task.claim != claim:
            return
        task.claim = task.claimed_until = None
        if isinstance(outcome, HostUnreachable) and task.node:
            inventory.record_silence(task.node, str(outcome))
            agenda.inspect_soon(task.node)
        elif isinstance(outcome, Done) and task.state is TaskState.SKIPPED:
            _close(task, TaskState.DONE, outcome.note)
        elif outcome is not None and task.revision == revision:
            nudged_to = task.run_at
            _apply(task, outcome)
            if isinstance(outcome, Wait) and nudged_to != run_at:
                task.run_at = min(task.run_at, nudged_to)


def _apply(task: Task, outcome: Verdict | Exception) -> None:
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
            # The call may still take effect, so everything stays held and we look again.
            _apply(task, wait(2, "Waiting for the host to confirm."))
        case _:
            _back_off(task, outcome)


def _name(task: Task) -> str:
    return f"Task {task.id} ({task.kind}, booking {task.booking_id or 'none'})"


def _close(task: Task, state: TaskState, note: str | None) -> None:
    log.info("%s is %s", _name(task), state)
    task.state, task.note, task.error, task.finished_at = state, note, None, clock.now()


def _give_up(task: Task, error: str) -> None:
    log.warning("%s is given up: %s", _name(task), error)
    task.state, task.error, task.finished_at = TaskState.FAILED, error, clock.now()
    if task.desktop:
        task.desktop.error = error


def _back_off(task: Task, error: Exception) -> None:
    cause = str(error) if isinstance(error, HostError) else "An internal error. See the log."
    log.warning("%s failed: %s", _name(task), cause)
    task.failures += 1
    task.error, task.run_at = cause, clock.now() + retry_delay(task.failures)
    if task.node and task.kind in (TaskKind.START, TaskKind.POWER_ON):
        # The host may have lost the device.
        agenda.inspect_soon(task.node)
    if task.failures == PATIENCE:
        where = f" for {task.desktop.name}" if task.desktop else ""
        text = f"The step “{task.kind.replace('_', ' ')}”{where} keeps failing. {cause}"
        records.notify_admins("failure", text, task.booking)
    if task.failures % PATIENCE:
        return
    if task.kind in agenda.POWER:
        _give_up(task, cause)
    elif task.kind in agenda.OPENING and task.booking and task.booking.is_open:
        life.tell_of_delay(task.booking, cause)
        if task.booking.desktop.power.is_off and not isinstance(error, DomainMissing):
            life.relocate(task.booking, avoiding=_tried_cards(task))


def _tried_cards(task: Task) -> set[int]:
    tried = select(Task.card_id).filter_by(booking_id=task.booking_id, kind=TaskKind.PREPARE)
    return set(filter(None, db.session.scalars(tried)))
