"""What a step is given, and how it calls its node. The package's docstring explains the yields."""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from bookables import clock
from bookables.core.lifecycle import booking_times
from bookables.db import db, stop_reading
from bookables.models.bookings import Booking
from bookables.models.desktops import Desktop, Power
from bookables.models.tasks import Task
from bookables.services.base.site import get_site
from bookables.services.resources import inventory
from bookables.services.scheduler.steps.connection import HostConnection
from bookables.services.scheduler.steps.results import StepResult
from hypervisor.interface import Host
from hypervisor.model import DomainInfo

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# What a step yields. The call runs on another thread, so it must not touch the rows that the step
# has loaded.
SlowCall = Callable[[HostConnection], object]
# A step, or a part of one, that yields slow calls and in the end returns a `Result`.
StepGenerator = Generator[SlowCall, Any, Result]

# A guest that is still booting misses a request to shut down, so the request is repeated.
REPEAT_SHUTDOWN_AFTER = timedelta(seconds=5)


def outside_lock(call: Callable[[HostConnection], Result]) -> StepGenerator[Result]:
    """Pauses the step while `call` runs without the write lock, and returns its result."""
    answer: Result = yield call
    return answer


def call_host(
    method: Callable[Concatenate[Host, Arguments], Result],
    *arguments: Arguments.args,
    **options: Arguments.kwargs,
) -> StepGenerator[Result]:
    """Calls a method of the node's `Host` without the write lock.

    `yield from call_host(Host.start, uuid)` stands for `host.start(uuid)`.
    """
    return outside_lock(
        lambda connection: getattr(connection.get(), method.__name__)(*arguments, **options)
    )


class Step:
    """The argument of every step: its task, and the operations on the task's desktop."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.domain_uuid = task.desktop.uuid if task.desktop else ""

    @property
    def booking(self) -> Booking:
        assert self.task.booking is not None
        return self.task.booking

    @property
    def desktop(self) -> Desktop:
        assert self.task.desktop is not None
        return self.task.desktop

    def read_domain(
        self, first: Callable[[Host, str], object] | None = None
    ) -> StepGenerator[DomainInfo]:
        """Reads the desktop's domain from the node, and records its power state.

        `first` is a method of `Host`, such as `Host.start`, to call on the domain before reading
        it.
        """
        domain = self.domain_uuid

        def read(connection: HostConnection) -> tuple[datetime, DomainInfo]:
            if first:
                getattr(connection.get(), first.__name__)(domain)
            return clock.real_now(), connection.get().domain(domain)

        asked_at, info = yield from outside_lock(read)
        if (desktop := self.desktop).power is not Power.NOT_CREATED:
            inventory.record_power(desktop, info, asked_at)
            desktop.power_read_at = max(desktop.power_read_at or asked_at, asked_at)
        return info

    def mark_begun(self) -> datetime:
        """Records the first time that this task acts on its node, and returns that time."""
        if self.task.began_at is None:
            self.task.began_at = clock.now()
        return self.task.began_at

    def ask_to_shut_down(self) -> StepGenerator[DomainInfo]:
        """Runs the guest's shutdown hook, and then asks the guest to shut down.

        This waits for neither. The step calls it on each run, until the domain is off.
        """
        self.mark_begun()
        if self.task.asked_at is None and (yield from self._hook_is_running()):
            return (yield from self.read_domain())
        if self.task.asked_at and clock.now() - self.task.asked_at < REPEAT_SHUTDOWN_AFTER:
            return (yield from self.read_domain())
        info = yield from self.read_domain(first=Host.request_shutdown)
        self.task.asked_at = clock.now()
        return info

    def force_off(self) -> StepGenerator[DomainInfo]:
        self.mark_begun()
        return self.read_domain(first=Host.force_off)

    def _hook_is_running(self) -> StepGenerator[bool]:
        """Starts the guest's shutdown hook if need be, and says whether to keep waiting for it.

        The hook gets half of the grace period, and the shutdown gets the rest.
        """
        allowed, pid = timedelta(seconds=get_site().grace_seconds), self.task.hook_pid
        if self.task.booking:
            times = booking_times(self.task.booking.span, get_site().grace_seconds)
            allowed = times.force_off - times.shutdown
        left = (self.mark_begun() + allowed / 2 - clock.now()).total_seconds()
        if left <= 0:
            return False
        if pid is None:
            self.task.hook_pid = pid = yield from call_host(
                Host.start_hook, self.domain_uuid, round(left)
            )
        return pid is not None and (
            yield from call_host(Host.hook_is_running, self.domain_uuid, pid)
        )


@dataclass(frozen=True)
class LongStep:
    """The argument of a step that runs without the write lock, and opens its own transactions."""

    task: Task
    connection: HostConnection

    @property
    def host(self) -> Host:
        """The node's `Host`, for a direct call.

        Getting it ends the read transaction, so read the call's arguments from the database first.
        """
        stop_reading()
        return self.connection.get()


def long_step(
    work: Callable[[LongStep], StepResult],
) -> Callable[[Step], StepGenerator[StepResult]]:
    """Turns a plain function into a step that runs as one slow call, on a thread of the job."""

    @wraps(work)
    def run(step: Step) -> StepGenerator[StepResult]:
        step.mark_begun()
        task_id = step.task.id
        return outside_lock(
            lambda connection: work(LongStep(db.session.get_one(Task, task_id), connection))
        )

    return run
