"""What a step works with."""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from bookables import clock
from bookables.core.lifecycle import timeline
from bookables.db import db, stop_reading
from bookables.models.bookings import Booking
from bookables.models.desktops import Desktop, Power
from bookables.models.tasks import Task
from bookables.services.base.site import get_site
from bookables.services.resources import inventory
from bookables.services.scheduler.steps.connection import HostLink
from bookables.services.scheduler.steps.results import StepResult
from hypervisor.interface import Host
from hypervisor.model import DomainInfo

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# It runs on another thread, so it must not touch the step's rows.
Call = Callable[[HostLink], object]
Work = Generator[Call, Any, Result]

# A guest that was still booting misses the first request.
ASK_AGAIN = timedelta(seconds=5)


def unlocked(call: Callable[[HostLink], Result]) -> Work[Result]:
    answer: Result = yield call
    return answer


def on_host(
    method: Callable[Concatenate[Host, Arguments], Result],
    *arguments: Arguments.args,
    **options: Arguments.kwargs,
) -> Work[Result]:
    """`yield from on_host(Host.start, uuid)` is `host.start(uuid)`, outside the lock."""
    return unlocked(lambda link: getattr(link.get(), method.__name__)(*arguments, **options))


class Step:
    def __init__(self, task: Task) -> None:
        self.task = task
        self.domain = task.desktop.uuid if task.desktop else ""

    @property
    def booking(self) -> Booking:
        assert self.task.booking is not None
        return self.task.booking

    @property
    def desktop(self) -> Desktop:
        assert self.task.desktop is not None
        return self.task.desktop

    def look(self, after: Callable[[Host, str], object] | None = None) -> Work[DomainInfo]:
        """Reads the desktop's domain, `after` doing that to it, and records its power."""
        domain = self.domain

        def read(link: HostLink) -> tuple[datetime, DomainInfo]:
            if after:
                getattr(link.get(), after.__name__)(domain)
            return clock.real_now(), link.get().domain(domain)

        asked_at, info = yield from unlocked(read)
        if (desktop := self.desktop).power is not Power.UNMADE:
            inventory.record_power(desktop, info, asked_at)
            desktop.power_read_at = max(desktop.power_read_at or asked_at, asked_at)
        return info

    def begin(self) -> datetime:
        """When this task first acted on the host."""
        if self.task.began_at is None:
            self.task.began_at = clock.now()
        return self.task.began_at

    def ask_to_shut_down(self) -> Work[DomainInfo]:
        self.begin()
        if self.task.asked_at is None and (yield from self._hook_is_running()):
            return (yield from self.look())
        if self.task.asked_at and clock.now() - self.task.asked_at < ASK_AGAIN:
            return (yield from self.look())
        info = yield from self.look(after=Host.request_shutdown)
        self.task.asked_at = clock.now()
        return info

    def force_off(self) -> Work[DomainInfo]:
        self.begin()
        return self.look(after=Host.force_off)

    def _hook_is_running(self) -> Work[bool]:
        """The guest's hook gets half of the grace period, and its shutdown the rest."""
        allowed, pid = timedelta(seconds=get_site().grace_seconds), self.task.hook_pid
        if self.task.booking:
            times = timeline(self.task.booking.span, get_site().grace_seconds)
            allowed = times.force_off - times.shutdown
        left = (self.begin() + allowed / 2 - clock.now()).total_seconds()
        if left <= 0:
            return False
        if pid is None:
            self.task.hook_pid = pid = yield from on_host(Host.start_hook, self.domain, round(left))
        return pid is not None and (yield from on_host(Host.hook_is_running, self.domain, pid))


@dataclass(frozen=True)
class LongStep:
    """A step that is one long call, with transactions of its own."""

    task: Task
    link: HostLink

    @property
    def host(self) -> Host:
        """Ends the transaction. Read a call's arguments from the database before this."""
        stop_reading()
        return self.link.get()


def long_step(work: Callable[[LongStep], StepResult]) -> Callable[[Step], Work[StepResult]]:
    @wraps(work)
    def run(step: Step) -> Work[StepResult]:
        step.begin()
        task_id = step.task.id
        return unlocked(lambda link: work(LongStep(db.session.get_one(Task, task_id), link)))

    return run
