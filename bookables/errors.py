"""Failures that a person can act on. Their text is shown as it is."""

from collections.abc import Mapping, Sequence

from bookables.core.admission import Refusal
from bookables.core.spans import Span


class BookablesError(Exception):
    pass


class SetupError(BookablesError):
    """The machine or the environment is not fit to run the site."""


class NotFound(BookablesError):
    """It does not exist, or the actor may not know of it."""


class Forbidden(BookablesError):
    pass


class Conflict(BookablesError):
    """Not possible in the thing's present state."""


class Invalid(BookablesError):
    def __init__(self, fields: Mapping[str, str]) -> None:
        super().__init__(" ".join(f"{name}: {problem}" for name, problem in fields.items()))
        self.fields = dict(fields)


class BadFile(Invalid):
    """A file that cannot be read as a whole."""

    def __init__(self, problem: str, *, line: int | None = None) -> None:
        super().__init__({"file": f"Line {line}: {problem}" if line else problem})

    def __str__(self) -> str:
        return self.fields["file"]


class Unreachable(BookablesError):
    """One of the campus's servers did not answer, or not as it should."""


class Refused(BookablesError):
    def __init__(
        self,
        refusal: Refusal,
        advice: str = "",
        times: Sequence[Span] = (),
        profiles: Sequence[str] = (),
    ) -> None:
        """`times` would work, nearest first, and `profiles` are free at the time asked."""
        super().__init__(f"{refusal.detail} {advice}".strip())
        self.refusal = refusal
        self.times, self.profiles = times, profiles
        self.nearest = times[0] if times else None


class TooManyAttempts(BookablesError):
    pass


def reject(problems: Mapping[str, str | None]) -> None:
    """Raises `Invalid` if any field has a problem."""
    if found := {name: problem for name, problem in problems.items() if problem}:
        raise Invalid(found)
