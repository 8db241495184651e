"""Creates, moves and skips task rows, so that they match the bookings and what owners request."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, timedelta
from functools import cache, partial
from itertools import zip_longest

from sqlalchemy import ColumnElement, Update, bindparam, case, insert, select, update

from bookables import broker, clock
from bookables.core.i18n import N_
from bookables.core.lifecycle import HOLDING, BookingTimes, booking_times
from bookables.db import after_commit, before_commit, db, require_writing
from bookables.models.bookings import Booking
from bookables.models.desktops import Desktop
from bookables.models.devices import DeviceState, GpuDevice
from bookables.models.hardware import Card, Node
from bookables.models.tasks import Task, TaskKind, TaskState
from bookables.services.base.site import get_site

START_KINDS = (TaskKind.PREPARE, TaskKind.ATTACH, TaskKind.START)
# The scheduler is woken for a task that is due within this time. It finds later tasks by itself,
# since it polls every second.
_WAKE_WITHIN = timedelta(seconds=2)
_FIRST_POLL_DELAY = timedelta(seconds=5)
POWER_KINDS = (TaskKind.POWER_ON, TaskKind.POWER_OFF, TaskKind.FORCE_OFF)
# The pending power actions that a new action overrides. Any action not listed overrides them all.
# Force off is what helps a hung guest, so it still runs before a later start or shutdown.
_OVERRIDES = {
    TaskKind.RESIZE_DESKTOP: (),
    TaskKind.END_CPU_SESSION: (TaskKind.POWER_ON,),
    TaskKind.POWER_ON: (TaskKind.POWER_ON, TaskKind.POWER_OFF),
    TaskKind.POWER_OFF: (TaskKind.POWER_ON, TaskKind.POWER_OFF),
}
_INSERT = insert(Task)
_POLL_AT = bindparam("soon", type_=Task.run_at.type)
_POLL_EARLIER = (
    update(Task)
    .where(Task.state == TaskState.PENDING, Task.kind.in_((TaskKind.INSPECT, TaskKind.MEASURE)))
    .where(Task.node_id.in_(bindparam("ids")))
    .values(run_at=case((Task.run_at > _POLL_AT, _POLL_AT), else_=Task.run_at))
)
_RECHECK = (
    update(Task)
    .where(Task.state == TaskState.PENDING, Task.due_at <= bindparam("now"), Task.error.is_(None))
    .values(run_at=bindparam("now"))
)
_RECHECK_DESKTOPS = _RECHECK.where(Task.desktop_id.in_(bindparam("ids")))
_RECHECK_CARDS = _RECHECK.where(Task.card_id.in_(bindparam("ids")), Task.kind == TaskKind.PREPARE)


def timeline_of(booking: Booking) -> BookingTimes:
    """Returns when the booking's cards are prepared, and when it is warned and stopped."""
    return booking_times(booking.span, get_site().grace_seconds)


def pending_tasks(*conditions: ColumnElement[bool]) -> Sequence[Task]:
    """Returns the pending tasks that meet the conditions, in the order in which they are due."""
    query = select(Task).where(Task.state == TaskState.PENDING, *conditions)
    # With ORDER BY, SQLite would choose the index on time instead of a much more selective one.
    return sorted(db.session.scalars(query), key=lambda task: (task.due_at, task.id))


def pending_tasks_of(booking: Booking, *kinds: TaskKind) -> list[Task]:
    """Returns the booking's pending tasks of these kinds, or of any kind if none is given."""
    existing = (task for task in booking.tasks if task.state is TaskState.PENDING)
    return [task for task in existing if not kinds or task.kind in kinds]


def is_starting(desktop: Desktop) -> bool:
    """Whether a task that starts the desktop is due."""
    starting = Task.kind.in_((TaskKind.START, TaskKind.POWER_ON)) & (Task.due_at <= clock.now())
    return bool(pending_tasks(Task.desktop_id == desktop.id, starting))


def add_task(booking: Booking, kind: TaskKind) -> Task:
    """Adds a pending task to the booking. `pending_tasks_of` lists it even before a flush."""
    require_writing()
    times = dict.fromkeys(("due_at", "run_at"), booking.starts_at)
    task = Task(kind=kind, state=TaskState.PENDING, desktop_id=booking.desktop_id, **times)
    booking.tasks.append(task)
    return task


def schedule_new_booking(booking: Booking) -> None:
    """Creates all the tasks of a new booking.

    This equals `schedule_start` and `schedule_end`. It takes a single INSERT, because a
    term's classes make thousands of bookings at once.
    """
    require_writing()
    now, times = clock.now(), timeline_of(booking)
    cards = dict.fromkeys(booking.card_ids)
    tasks = [
        *((TaskKind.PREPARE, card_id, times.prepare) for card_id in cards),
        (TaskKind.ATTACH, None, booking.starts_at),
        (TaskKind.START, None, booking.starts_at),
        *((TaskKind.WARN, None, moment) for moment in _warning_times(times, now)),
        (TaskKind.STOP, None, times.shutdown),
        (TaskKind.DETACH, None, times.force_off),
        *((TaskKind.RELEASE, card_id, times.force_off) for card_id in cards),
    ]
    same = {"booking_id": booking.id, "desktop_id": booking.desktop_id}
    rows = [
        {"kind": kind, "card_id": card_id, "node_id": _node_for(booking, kind), **same}
        | dict.fromkeys(("due_at", "run_at"), max(moment, now))
        for kind, card_id, moment in tasks
    ]
    db.session.connection().execute(_INSERT, rows)
    _wake_if_due_soon(min(moment for _, _, moment in tasks))


def schedule_start(booking: Booking, *, start: bool = True) -> None:
    """Schedules the tasks that prepare the cards, attach the devices and start the desktop.

    If `start` is false, no task is scheduled to start the desktop.
    """
    require_writing()
    now, times, existing = clock.now(), timeline_of(booking), pending_tasks_of(booking)
    begin = max(booking.starts_at, now)
    prepare = max(times.prepare, now)
    _schedule_per_card(
        booking, existing, TaskKind.PREPARE, dict.fromkeys(booking.card_ids, prepare)
    )
    _schedule(booking, existing, TaskKind.ATTACH, [begin])
    if start:
        _schedule(booking, existing, TaskKind.START, [begin])


def schedule_end(booking: Booking) -> None:
    """Schedules the tasks that warn the owner, stop the desktop and release its devices."""
    require_writing()
    now, times, existing = clock.now(), timeline_of(booking), pending_tasks_of(booking)
    _schedule(
        booking, existing, TaskKind.WARN, _warning_times(times, now) if booking.is_open else []
    )
    _schedule(
        booking, existing, TaskKind.STOP, [max(times.shutdown, now) if booking.is_open else now]
    )
    _schedule(booking, existing, TaskKind.DETACH, [max(times.force_off, now)])
    _schedule_release(booking, existing)


def _warning_times(times: BookingTimes, now: datetime) -> list[datetime]:
    """Returns the times of the warnings still to come. If all have passed, one is due now."""
    return [moment for moment in times.warnings if moment >= now] or [now]


def _node_for(booking: Booking, kind: TaskKind) -> int | None:
    """Returns the node that the task runs on. A warning is only a notice, so it needs none."""
    return None if kind is TaskKind.WARN else booking.node_id


def _schedule_release(booking: Booking, existing: Sequence[Task]) -> None:
    now = clock.now()
    at_the_end = max(timeline_of(booking).force_off, now)
    due = dict.fromkeys(booking.card_ids if booking.state in HOLDING else (), at_the_end)
    due |= {d.card_id: now for d in booking.devices if d.state is DeviceState.RELEASING}
    _schedule_per_card(booking, existing, TaskKind.RELEASE, due)


def schedule_device_removal(booking: Booking, devices: Iterable[GpuDevice]) -> None:
    """Marks the devices for release, and schedules their removal now.

    The caller must make sure that no running domain has them attached.
    """
    require_writing()
    for device in list(devices):
        device.state = DeviceState.RELEASING
    _schedule_release(booking, pending_tasks_of(booking))


def bring_forward(booking: Booking, kind: TaskKind) -> None:
    """Makes the booking's task of this kind due now, and creates it if there is none."""
    require_writing()
    _schedule(booking, pending_tasks_of(booking), kind, [clock.now()])


def skip(tasks: Iterable[Task], why: str) -> None:
    require_writing()
    for task in tasks:
        task.state, task.note, task.finished_at = TaskState.SKIPPED, why, clock.now()
        task.revision += 1


def request_desktop_action(
    desktop: Desktop, kind: TaskKind, *, keep_power_actions: bool = False
) -> None:
    """Schedules an action on the desktop now, in place of the power actions that it overrides."""
    require_writing()
    if not keep_power_actions and (overridden := _OVERRIDES.get(kind, POWER_KINDS)):
        replaced = pending_tasks(Task.desktop_id == desktop.id, Task.kind.in_(overridden))
        skip(replaced, N_("Replaced by a later request."))
        desktop.error = None
    _set_due(Task(kind=kind, desktop_id=desktop.id, node_id=desktop.node_id), clock.now())


def pending_undefine(desktop: Desktop) -> Sequence[Task]:
    """Returns the task that removes a deleted desktop's domain. Until it is done, that may run."""
    return pending_tasks(Task.desktop_id == desktop.id, Task.kind == TaskKind.UNDEFINE_DESKTOP)


def inspect_soon(node: Node) -> None:
    """Makes the node's inspection due now, and creates the task if there is none."""
    require_writing()
    found = pending_tasks(Task.node_id == node.id, Task.kind == TaskKind.INSPECT)
    _set_due(found[0] if found else Task(kind=TaskKind.INSPECT, node_id=node.id), clock.now())


def sweep_soon(card: Card) -> None:
    """Schedules a task now that removes the card's orphan devices, unless one is pending."""
    require_writing()
    if not pending_tasks(Task.card_id == card.id, Task.kind == TaskKind.SWEEP):
        _set_due(Task(kind=TaskKind.SWEEP, card_id=card.id, node_id=card.node_id), clock.now())


def self_test_soon(card: Card) -> None:
    """Schedules a task now that runs the card's part of its node's self-test."""
    require_writing()
    _set_due(Task(kind=TaskKind.SELF_TEST, card_id=card.id, node_id=card.node_id), clock.now())


def recheck_now(*conditions: ColumnElement[bool]) -> None:
    """Makes the matching tasks run now, if they are due and are waiting for something.

    A task that is backing off after an error keeps its delay.
    """
    require_writing()
    _recheck(_RECHECK.where(*conditions))


def recheck_desktop(desktop_id: int) -> None:
    """Does `recheck_now` for the desktop's tasks, just before the transaction commits."""
    require_writing()
    before_commit(_recheck_desktops, desktop_id)


def recheck_card(card_id: int) -> None:
    """Does `recheck_now` for the tasks that prepare the card, just before the commit.

    These belong to bookings that are waiting for a seat on the card to become free.
    """
    require_writing()
    before_commit(_recheck_cards, card_id)


def poll_node_soon(node_id: int) -> None:
    """Brings the node's next inspection and measurement forward to a few seconds from now.

    An idle node is polled seldom, so this is called when a node comes into use.
    """
    require_writing()
    before_commit(_poll_nodes_soon, node_id)


def _poll_nodes_soon(ids: set[int]) -> None:
    db.session.flush()
    db.session.connection().execute(
        _POLL_EARLIER, {"ids": list(ids), "soon": clock.now() + _FIRST_POLL_DELAY}
    )


def _recheck_desktops(ids: set[int]) -> None:
    _recheck(_RECHECK_DESKTOPS, ids=list(ids))


def _recheck_cards(ids: set[int]) -> None:
    _recheck(_RECHECK_CARDS, ids=list(ids))


def _recheck(statement: Update, **values: object) -> None:
    db.session.flush()
    if db.session.connection().execute(statement, {"now": clock.now(), **values}).rowcount:
        wake_after_commit()


def wake_after_commit() -> None:
    """Wakes the scheduler once the transaction has committed."""
    require_writing()
    after_commit(_wake_callback(get_site().key))


@cache
def _wake_callback(site_key: str) -> Callable[[], None]:
    """Returns the same callback for each site key, so that `after_commit` runs it only once."""
    return partial(broker.wake_scheduler, site_key)


def _schedule(
    booking: Booking, existing: Sequence[Task], kind: TaskKind, moments: Sequence[datetime]
) -> None:
    """Leaves the booking with one pending task of this kind for each of the moments."""
    for task, moment in zip_longest([task for task in existing if task.kind is kind], moments):
        if moment is None:
            skip([task], N_("The booking changed."))
        else:
            task = task or add_task(booking, kind)
            task.node_id = _node_for(booking, kind)
            _set_due(task, moment)


def _schedule_per_card(
    booking: Booking, existing: Sequence[Task], kind: TaskKind, due_by_card: dict[int, datetime]
) -> None:
    """Leaves the booking with one pending task of this kind for each card in `due_by_card`."""
    tasks = {task.card_id: task for task in existing if task.kind is kind}
    skip((task for card, task in tasks.items() if card not in due_by_card), N_("Not needed."))
    for card_id, moment in due_by_card.items():
        task = tasks.get(card_id) or add_task(booking, kind)
        task.card_id, task.node_id = card_id, db.session.get_one(Card, card_id).node_id
        _set_due(task, moment)


def _set_due(task: Task, moment: datetime) -> None:
    task.due_at = task.run_at = moment
    task.note = None
    task.revision = (task.revision or 0) + 1
    db.session.add(task)
    _wake_if_due_soon(moment)


def _wake_if_due_soon(moment: datetime) -> None:
    if moment <= clock.now() + _WAKE_WITHIN:
        wake_after_commit()
