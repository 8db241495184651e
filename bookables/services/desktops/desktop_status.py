"""The status of desktops, as their owners see it.

The number of queries is the same however many desktops are listed.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from functools import cached_property

from sqlalchemy import Select, select
from sqlalchemy.orm import joinedload, selectinload

from bookables import clock
from bookables.core.i18n import _, translate
from bookables.core.lifecycle import HOLDING, QUEUED, BookingState
from bookables.core.priorities import RuleTerms, applicable_rule
from bookables.core.wallclock import LATEST
from bookables.db import db
from bookables.models.bookings import Booking, Seat
from bookables.models.cpu_sessions import CpuSession
from bookables.models.desktops import Desktop, Power
from bookables.models.devices import DeviceState, GpuDevice
from bookables.models.disks import DiskOperation
from bookables.models.hardware import Resource
from bookables.models.people import User
from bookables.models.tasks import Task, TaskKind, TaskState
from bookables.services.base import task_schedule
from bookables.services.bookings import transitions
from bookables.services.bookings.transitions import NEEDS_RESTART
from bookables.services.capacity import extensions
from bookables.services.priorities import rules
from bookables.services.storage import disk_operations

# A running desktop's pages offer to add up to this many minutes.
OFFERED_EXTENSION = 30


class State(StrEnum):
    CREATING = "creating"
    STOPPED = "stopped"
    STARTING = "starting"
    RUNNING = "running"
    PAUSED = "paused"
    STOPPING = "stopping"
    MISSING = "missing"


@dataclass
class Status:
    desktop: Desktop
    # The rule that would apply to a new booking of this desktop.
    rule: RuleTerms | None
    # All of the site's rules.
    rules: Sequence[RuleTerms]
    # The bookings that hold seats, and those that are waiting or displaced, each by start.
    bookings: list[Booking] = field(default_factory=list)
    queued: list[Booking] = field(default_factory=list)
    # The desktop's tasks that are due and have not finished.
    steps: list[Task] = field(default_factory=list)
    # This is set while the desktop runs without a GPU.
    cpu_session: CpuSession | None = None
    # This is set while its disks are being copied.
    operation: DiskOperation | None = None

    @property
    def current(self) -> Booking | None:
        now = clock.now()
        return next((b for b in self.bookings if b.starts_at <= now), None)

    @property
    def resource(self) -> Resource:
        """The current booking's GPU, which can differ from the desktop's own after a launch."""
        return (self.current or self.desktop).resource

    @property
    def upcoming(self) -> list[Booking]:
        now = clock.now()
        return [booking for booking in self.bookings if booking.starts_at > now]

    @property
    def coming(self) -> list[Booking]:
        """The bookings that have not begun, whether or not they have seats yet, by start."""
        return sorted(self.upcoming + self.queued, key=lambda booking: booking.starts_at)

    @property
    def gpus(self) -> list[GpuDevice]:
        """The devices that are attached now, including any that the node has yet to release."""
        held = (DeviceState.ATTACHED, DeviceState.RELEASING)
        active = (booking for booking in self.bookings if booking.state is BookingState.ACTIVE)
        return [device for booking in active for device in booking.devices if device.state in held]

    @property
    def state(self) -> State:
        power, current = self.desktop.power, self.current
        if self.desktop.node.deleted_at and current is None:
            return State.MISSING
        if power is Power.NOT_CREATED:
            return State.CREATING
        starts_itself = current and current.starts_desktop
        if power is Power.STOPPED and (
            self._has_due_task(TaskKind.POWER_ON)
            or (starts_itself and self._has_due_task(TaskKind.START))
        ):
            return State.STARTING
        ending = current and current.end_reason and self._has_due_task(TaskKind.STOP)
        if not power.is_off and (
            ending
            or self._has_due_task(TaskKind.POWER_OFF, TaskKind.FORCE_OFF, TaskKind.END_CPU_SESSION)
        ):
            return State.STOPPING
        return State(power.value)

    @property
    def runs_without_gpu(self) -> bool:
        return bool(self.cpu_session) and not self.gpus and self.state is not State.STOPPED

    @property
    def may_start_without_gpu(self) -> bool:
        """Whether to offer it. The start itself also checks the node and the rule's limit."""
        allowed = self.desktop.cpu_fallback or bool(self.rule and self.rule.no_gpu_minutes)
        return allowed and self.current is None and self.state in (State.STOPPED, State.CREATING)

    @property
    def needs_restart(self) -> bool:
        """Whether the booking is waiting for the owner to allow a restart of the desktop."""
        current = self.current
        waiting = any(step.note == NEEDS_RESTART for step in self.steps)
        return bool(waiting and current and not current.restart_allowed)

    @property
    def trouble(self) -> str | None:
        """Describes what is going wrong with the desktop, if anything is."""
        if self.desktop.node.deleted_at and not self.steps:
            return _(
                "It cannot run, because its node, %(node)s, has been removed.",
                node=self.desktop.node.name,
            )
        if self.steps and self.desktop.node.error:
            return _(
                "Its node, %(node)s, is not answering. We keep trying.", node=self.desktop.node.name
            )
        failing = next((step.error for step in self.steps if step.error), None)
        if failing:
            return _("%(error)s We keep trying.", error=translate(failing))
        return self.desktop.error and translate(self.desktop.error)

    @property
    def progress(self) -> str | None:
        """Describes the work on its disks, or what its creation or current booking waits for."""
        if copying := next((step for step in self.steps if step.kind is TaskKind.COPY_DISKS), None):
            if copying.note and self.operation:
                return disk_operations.translate_note(self.operation, copying.note)
            return translate(copying.note) if copying.note else _("Copying its disk.")
        if self.current is None and self.state is not State.CREATING:
            return None
        return next((translate(step.note) for step in self.steps if step.note), None)

    @property
    def last_booking(self) -> Booking | None:
        """The last of the back-to-back bookings through which the desktop keeps running."""
        last = self.current
        for booking in self.upcoming:
            if last and transitions.is_continued_by(last, booking):
                last = booking
        return last

    @property
    def shutdown_at(self) -> datetime | None:
        if self.runs_without_gpu and self.cpu_session:
            return self.cpu_session.shutdown_at
        last = self.last_booking
        return task_schedule.timeline_of(last).shutdown if last and last.is_open else None

    @property
    def is_warned(self) -> bool:
        """Whether the desktop has its GPU and the first warning of its shutdown is due."""
        last = self.last_booking
        attached = bool(self.gpus and last and last.is_open)
        return (
            attached
            and last is not None
            and clock.now() >= task_schedule.timeline_of(last).warnings[0]
        )

    @cached_property
    def extension(self) -> int:
        """The minutes of the extension to offer, or 0 if there is none.

        Pages ask for this every few seconds. So only max time is checked until the owner has been
        warned of the end, and from then on the seats and every other limit as well.
        """
        last = self.last_booking
        if last is None or last.course_id or not last.is_open:
            return 0
        if self.is_warned:
            return extensions.longest(last, OFFERED_EXTENSION)
        person = self.desktop.owner.person
        rule = applicable_rule(self.rules, last.resource.family, person, clock.now())
        return (
            min(OFFERED_EXTENSION, extensions.allowed_by_max_time(rule, last.span)) if rule else 0
        )

    @property
    def is_idle(self) -> bool:
        """Whether its rule's idle timeout is about to end the session."""
        current = self.current
        return bool(
            current and current.is_open and current.session and current.session.idle_warned_at
        )

    def _has_due_task(self, *kinds: TaskKind) -> bool:
        return any(step.kind in kinds for step in self.steps)


def statuses(query: Select[Desktop], until: datetime = LATEST) -> list[Status]:
    """Returns each desktop's status, leaving out the bookings that start after `until`."""
    owner = joinedload(Desktop.owner).selectinload(User.groups)
    related = (owner, joinedload(Desktop.node), joinedload(Desktop.resource))
    desktops = db.session.scalars(
        query.options(*related, *map(joinedload, (Desktop.template, Desktop.version)))
    ).all()
    ids, now = [desktop.id for desktop in desktops], clock.now()
    terms = [rule.terms for rule in rules.all_rules()]
    bookings, steps = defaultdict(list), defaultdict(list)
    for booking in _open_bookings(ids, until):
        bookings[booking.desktop_id].append(booking)
    due = select(Task).where(
        Task.desktop_id.in_(ids),
        Task.state == TaskState.PENDING,
        Task.due_at <= now,
        # Erasing old volumes is nothing that the owner waits for.
        Task.kind != TaskKind.ERASE_VOLUMES,
    )
    for task in db.session.scalars(due.order_by(Task.id)):
        steps[task.desktop_id].append(task)
    without_gpu = select(CpuSession).where(CpuSession.desktop_id.in_(ids))
    cpu_sessions = {each.desktop_id: each for each in db.session.scalars(without_gpu)}
    copying = [key for key in ids if any(t.kind is TaskKind.COPY_DISKS for t in steps[key])]
    operations = disk_operations.running_by_desktop(copying)
    return [
        Status(
            desktop=desktop,
            rule=applicable_rule(terms, desktop.resource.family, desktop.owner.person, now),
            rules=terms,
            bookings=[b for b in bookings[desktop.id] if b.state in HOLDING],
            queued=[b for b in bookings[desktop.id] if b.state in QUEUED],
            steps=steps[desktop.id],
            cpu_session=cpu_sessions.get(desktop.id),
            operation=operations.get(desktop.id),
        )
        for desktop in desktops
    ]


def status_of(desktop: Desktop) -> Status:
    return statuses(select(Desktop).filter_by(id=desktop.id))[0]


def _open_bookings(desktop_ids: list[int], until: datetime) -> Sequence[Booking]:
    # A displaced booking stays displaced after its time has passed.
    is_queued = Booking.state.in_(QUEUED) & (Booking.ends_at > clock.now())
    query = select(Booking).where(Booking.desktop_id.in_(desktop_ids))
    query = query.where(Booking.state.in_(HOLDING) | is_queued)
    query = query.where(Booking.starts_at <= until)
    related = (
        selectinload(Booking.devices).joinedload(GpuDevice.card),
        joinedload(Booking.session),
        selectinload(Booking.seats).joinedload(Seat.card),
    )
    return db.session.scalars(query.options(*related).order_by(Booking.starts_at)).all()
