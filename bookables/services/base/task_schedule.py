"""Keeps the task rows in step with what is booked. Call everything here inside `writing`."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, timedelta
from functools import cache, partial
from itertools import zip_longest

from sqlalchemy import ColumnElement, Update, bindparam, case, insert, select, update

from bookables import broker, clock
from bookables.core.lifecycle import HOLDING, Timeline, timeline
from bookables.db import after_commit, before_commit, db
from bookables.models.bookings import Booking
from bookables.models.desktops import Desktop
from bookables.models.devices import DeviceState, GpuDevice
from bookables.models.hardware import Card, Node
from bookables.models.tasks import Task, TaskKind, TaskState
from bookables.services.base.site import get_site

OPENING = (TaskKind.PREPARE, TaskKind.ATTACH, TaskKind.START)
# The scheduler finds later work by itself, since it looks every second.
SOON = timedelta(seconds=2)
FIRST_LOOK = timedelta(seconds=5)
POWER = (TaskKind.POWER_ON, TaskKind.POWER_OFF, TaskKind.FORCE_OFF)
_INSERT = insert(Task)
_SOON = bindparam("soon", type_=Task.run_at.type)
_WATCH = (
    update(Task)
    .where(Task.state == TaskState.PENDING, Task.kind.in_((TaskKind.INSPECT, TaskKind.MEASURE)))
    .where(Task.node_id.in_(bindparam("ids")))
    .values(run_at=case((Task.run_at > _SOON, _SOON), else_=Task.run_at))
)
_NUDGE = (
    update(Task)
    .where(Task.state == TaskState.PENDING, Task.due_at <= bindparam("now"), Task.error.is_(None))
    .values(run_at=bindparam("now"))
)
_NUDGE_DESKTOPS = _NUDGE.where(Task.desktop_id.in_(bindparam("ids")))
_NUDGE_CARDS = _NUDGE.where(Task.card_id.in_(bindparam("ids")), Task.kind == TaskKind.PREPARE)


def times_of(booking: Booking) -> Timeline:
    return timeline(booking.span, get_site().grace_seconds)


def pending(*conditions: ColumnElement[bool]) -> Sequence[Task]:
    query = select(Task).where(Task.state == TaskState.PENDING, *conditions)
    # Sorted here, or SQLite would take the index on time over a much narrower one.
    return sorted(db.session.scalars(query), key=lambda task: (task.due_at, task.id))


def steps_left(booking: Booking, *kinds: TaskKind) -> list[Task]:
    left = (task for task in booking.tasks if task.state is TaskState.PENDING)
    return [task for task in left if not kinds or task.kind in kinds]


def step_of(booking: Booking, kind: TaskKind) -> Task:
    """A new task, which `steps_left` lists at once."""
    times = dict.fromkeys(("due_at", "run_at"), booking.starts_at)
    task = Task(kind=kind, state=TaskState.PENDING, desktop_id=booking.desktop_id, **times)
    booking.tasks.append(task)
    return task


def plan_new(booking: Booking) -> None:
    """What `plan_opening` and `plan_closing` would do, in one statement: a term has thousands."""
    now, times = clock.now(), times_of(booking)
    cards = dict.fromkeys(booking.card_ids)
    steps = [
        *((TaskKind.PREPARE, card_id, times.prepare) for card_id in cards),
        (TaskKind.ATTACH, None, booking.starts_at),
        (TaskKind.START, None, booking.starts_at),
        *((TaskKind.WARN, None, moment) for moment in _warnings(times, now)),
        (TaskKind.STOP, None, times.shutdown),
        (TaskKind.DETACH, None, times.force_off),
        *((TaskKind.RELEASE, card_id, times.force_off) for card_id in cards),
    ]
    same = {"booking_id": booking.id, "desktop_id": booking.desktop_id}
    rows = [
        {"kind": kind, "card_id": card_id, "node_id": _node_for(booking, kind), **same}
        | dict.fromkeys(("due_at", "run_at"), max(moment, now))
        for kind, card_id, moment in steps
    ]
    db.session.connection().execute(_INSERT, rows)
    _wake_for(min(moment for _, _, moment in steps))


def plan_opening(booking: Booking, *, start: bool = True) -> None:
    """Prepare, attach and, unless `start` is false, power on."""
    now, times, left = clock.now(), times_of(booking), steps_left(booking)
    begin = max(booking.starts_at, now)
    prepare = max(times.prepare, now)
    _plan_cards(booking, left, TaskKind.PREPARE, dict.fromkeys(booking.card_ids, prepare))
    _plan(booking, left, TaskKind.ATTACH, [begin])
    if start:
        _plan(booking, left, TaskKind.START, [begin])


def plan_closing(booking: Booking) -> None:
    now, times, left = clock.now(), times_of(booking), steps_left(booking)
    _plan(booking, left, TaskKind.WARN, _warnings(times, now) if booking.is_open else [])
    _plan(booking, left, TaskKind.STOP, [max(times.shutdown, now) if booking.is_open else now])
    _plan(booking, left, TaskKind.DETACH, [max(times.force_off, now)])
    _plan_release(booking, left)


def _warnings(times: Timeline, now: datetime) -> list[datetime]:
    return [moment for moment in times.warnings if moment >= now] or [now]


def _node_for(booking: Booking, kind: TaskKind) -> int | None:
    return None if kind is TaskKind.WARN else booking.node_id


def _plan_release(booking: Booking, left: Sequence[Task]) -> None:
    now = clock.now()
    at_the_end = max(times_of(booking).force_off, now)
    due = dict.fromkeys(booking.card_ids if booking.state in HOLDING else (), at_the_end)
    due |= {d.card_id: now for d in booking.devices if d.state is DeviceState.RELEASING}
    _plan_cards(booking, left, TaskKind.RELEASE, due)


def retire(booking: Booking, devices: Iterable[GpuDevice]) -> None:
    """Has the devices removed. No running domain may hold them."""
    for device in list(devices):
        device.state = DeviceState.RELEASING
    _plan_release(booking, steps_left(booking))


def bring_forward(booking: Booking, kind: TaskKind) -> None:
    _plan(booking, steps_left(booking), kind, [clock.now()])


def skip(tasks: Iterable[Task], why: str) -> None:
    for task in tasks:
        task.state, task.note, task.finished_at = TaskState.SKIPPED, why, clock.now()
        task.revision += 1


def request_desktop_action(desktop: Desktop, kind: TaskKind) -> None:
    """Records what the owner asked of the desktop. The latest wish about power wins."""
    skip(pending(Task.desktop_id == desktop.id, Task.kind.in_(POWER)), "Replaced by a later wish.")
    desktop.error = None
    _set_due(Task(kind=kind, desktop_id=desktop.id, node_id=desktop.node_id), clock.now())


def inspect_soon(node: Node) -> None:
    found = pending(Task.node_id == node.id, Task.kind == TaskKind.INSPECT)
    _set_due(found[0] if found else Task(kind=TaskKind.INSPECT, node_id=node.id), clock.now())


def sweep_soon(card: Card) -> None:
    if not pending(Task.card_id == card.id, Task.kind == TaskKind.SWEEP):
        _set_due(Task(kind=TaskKind.SWEEP, card_id=card.id, node_id=card.node_id), clock.now())


def recheck_now(*conditions: ColumnElement[bool]) -> None:
    """Has steps that wait on something look again now. Those that back off keep their delay."""
    _send_nudge(_NUDGE.where(*conditions))


def nudge_desktop(desktop_id: int) -> None:
    before_commit(_nudge_desktops, desktop_id)


def nudge_card(card_id: int) -> None:
    """For the bookings that wait for a seat on it."""
    before_commit(_nudge_cards, card_id)


def watch_node(node_id: int) -> None:
    """An idle node is seldom looked at, so one that comes into use gets an earlier look."""
    before_commit(_watch_nodes, node_id)


def _watch_nodes(ids: set[int]) -> None:
    db.session.flush()
    db.session.connection().execute(_WATCH, {"ids": list(ids), "soon": clock.now() + FIRST_LOOK})


def _nudge_desktops(ids: set[int]) -> None:
    _send_nudge(_NUDGE_DESKTOPS, ids=list(ids))


def _nudge_cards(ids: set[int]) -> None:
    _send_nudge(_NUDGE_CARDS, ids=list(ids))


def _send_nudge(statement: Update, **values: object) -> None:
    db.session.flush()
    if db.session.connection().execute(statement, {"now": clock.now(), **values}).rowcount:
        wake_after_commit()


def wake_after_commit() -> None:
    after_commit(_waker(get_site().key))


@cache
def _waker(site_key: str) -> Callable[[], None]:
    """One object a site, so that a transaction wakes the scheduler once."""
    return partial(broker.wake_scheduler, site_key)


def _plan(
    booking: Booking, left: Sequence[Task], kind: TaskKind, moments: Sequence[datetime]
) -> None:
    for task, moment in zip_longest([task for task in left if task.kind is kind], moments):
        if moment is None:
            skip([task], "The booking changed.")
        else:
            task = task or step_of(booking, kind)
            task.node_id = _node_for(booking, kind)
            _set_due(task, moment)


def _plan_cards(
    booking: Booking, left: Sequence[Task], kind: TaskKind, due_by_card: dict[int, datetime]
) -> None:
    tasks = {task.card_id: task for task in left if task.kind is kind}
    skip((task for card, task in tasks.items() if card not in due_by_card), "Not needed.")
    for card_id, moment in due_by_card.items():
        task = tasks.get(card_id) or step_of(booking, kind)
        task.card_id, task.node_id = card_id, db.session.get_one(Card, card_id).node_id
        _set_due(task, moment)


def _set_due(task: Task, moment: datetime) -> None:
    task.due_at = task.run_at = moment
    task.note = None
    task.revision = (task.revision or 0) + 1
    db.session.add(task)
    _wake_for(moment)


def _wake_for(moment: datetime) -> None:
    if moment <= clock.now() + SOON:
        wake_after_commit()
