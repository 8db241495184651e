"""What a step works with, and what it can answer."""

import threading
from dataclasses import dataclass
from datetime import datetime, timedelta

from bookables import clock
from bookables.core.lifecycle import timeline
from bookables.db import stop_reading, writing
from bookables.models.bookings import Booking
from bookables.models.desktops import Desktop, Power
from bookables.models.tasks import Task
from bookables.services import inventory
from bookables.services.site import get_site
from hypervisor.connect import open_host
from hypervisor.errors import HostError
from hypervisor.interface import Host
from hypervisor.model import DomainInfo, HostConfig

# A guest that was still booting misses the first request.
ASK_AGAIN = timedelta(seconds=5)


@dataclass(frozen=True)
class Done:
    note: str | None = None


@dataclass(frozen=True)
class Skip:
    note: str


@dataclass(frozen=True)
class Fail:
    """Trying again would not help."""

    error: str


@dataclass(frozen=True)
class Wait:
    until: datetime
    note: str | None = None


Verdict = Done | Skip | Fail | Wait


def wait(seconds: float, note: str | None = None) -> Wait:
    return Wait(clock.now() + timedelta(seconds=seconds), note)


class HostLink:
    """A job's one connection, opened when a step first needs it."""

    def __init__(self, config: HostConfig | None) -> None:
        self._config = config
        self._lock = threading.Lock()
        self._opened: Host | HostError | None = None

    def get(self) -> Host:
        assert self._config is not None, "this task names no node"
        with self._lock:
            if self._opened is None:
                try:
                    self._opened = open_host(self._config)
                except HostError as error:
                    self._opened = error
        if isinstance(self._opened, HostError):
            raise self._opened
        return self._opened

    def close(self) -> None:
        if self._opened is not None and not isinstance(self._opened, HostError):
            self._opened.close()


class Step:
    def __init__(self, task: Task, link: HostLink) -> None:
        self.task = task
        self._link = link
        self._uuid = task.desktop.uuid if task.desktop else ""

    @property
    def booking(self) -> Booking:
        assert self.task.booking is not None
        return self.task.booking

    @property
    def desktop(self) -> Desktop:
        assert self.task.desktop is not None
        return self.task.desktop

    @property
    def domain(self) -> str:
        return self._uuid

    @property
    def host(self) -> Host:
        """Ends the transaction. Read a call's arguments from the database before this."""
        stop_reading()
        return self._link.get()

    def look(self) -> DomainInfo:
        """Reads the desktop's domain, and records its power."""
        asked_at = clock.real_now()
        info = self.host.domain(self.domain)
        with writing():
            desktop = self.desktop
            if desktop.power is not Power.UNMADE:
                inventory.record_power(desktop, info, asked_at)
                desktop.power_read_at = max(desktop.power_read_at or asked_at, asked_at)
        return info

    def begin(self) -> datetime:
        """When this task first acted on the host."""
        if self.task.began_at is None:
            with writing():
                self.task.began_at = clock.now()
        assert self.task.began_at is not None
        return self.task.began_at

    def ask_to_shut_down(self) -> DomainInfo:
        self.begin()
        if self.task.asked_at is None and self._hook_is_running():
            return self.look()
        if self.task.asked_at is None or clock.now() - self.task.asked_at >= ASK_AGAIN:
            self.host.request_shutdown(self.domain)
            with writing():
                self.task.asked_at = clock.now()
        return self.look()

    def force_off(self) -> DomainInfo:
        self.begin()
        self.host.force_off(self.domain)
        return self.look()

    def _hook_is_running(self) -> bool:
        """The guest's hook gets half of the grace period, and its shutdown the rest."""
        allowed, pid = timedelta(seconds=get_site().grace_seconds), self.task.hook_pid
        if self.task.booking:
            times = timeline(self.task.booking.span, get_site().grace_seconds)
            allowed = times.force_off - times.shutdown
        left = (self.begin() + allowed / 2 - clock.now()).total_seconds()
        if left <= 0:
            return False
        if pid is None and (pid := self.host.start_hook(self.domain, round(left))):
            with writing():
                self.task.hook_pid = pid
        return pid is not None and self.host.hook_is_running(self.domain, pid)
