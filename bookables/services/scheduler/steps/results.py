"""The results that a step can return."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from bookables import clock


@dataclass(frozen=True)
class Done:
    """The task has done its work."""

    note: str | None = None


@dataclass(frozen=True)
class Skip:
    """The task is no longer needed, and `note` says why."""

    note: str


@dataclass(frozen=True)
class Fail:
    """The task has failed, and trying again would not help.

    For a failure that is worth a retry, a step raises `HostError` instead.
    """

    error: str


@dataclass(frozen=True)
class Wait:
    """The step is to run again at `until`. This does not count as a failure."""

    until: datetime
    note: str | None = None


StepResult = Done | Skip | Fail | Wait


def wait(seconds: float, note: str | None = None) -> Wait:
    return Wait(clock.now() + timedelta(seconds=seconds), note)
