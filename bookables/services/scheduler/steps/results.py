"""What a step can answer."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from bookables import clock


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


StepResult = Done | Skip | Fail | Wait


def wait(seconds: float, note: str | None = None) -> Wait:
    return Wait(clock.now() + timedelta(seconds=seconds), note)
