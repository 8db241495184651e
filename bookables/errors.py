"""The errors that a person can act on. Their text is shown to that person unchanged."""

from collections.abc import Mapping, Sequence

from bookables.core.admission import Refusal
from bookables.core.i18n import _
from bookables.core.spans import Span


class BookablesError(Exception):
    """The base of all these errors."""


class SetupError(BookablesError):
    """The server or its environment is not set up to run the site."""


class NotFound(BookablesError):
    """The thing asked for does not exist, or the actor may not know that it does."""


class Forbidden(BookablesError):
    """The actor is not allowed to do this."""


class Conflict(BookablesError):
    """The action is not possible in the present state of the booking, desktop or other thing."""


class TooManyCostlyRequests(Conflict):
    """The person already has as many previews, imports or exports in progress as they may."""


class Invalid(BookablesError):
    """Some of the input is not valid. `fields` maps each bad field's name to its problem."""

    def __init__(self, fields: Mapping[str, str]) -> None:
        super().__init__(" ".join(f"{name}: {problem}" for name, problem in fields.items()))
        self.fields = dict(fields)


class BadFile(Invalid):
    """A whole file is unusable, as opposed to some of its rows."""

    def __init__(self, problem: str, *, line: int | None = None) -> None:
        super().__init__(
            {
                "file": _("Line %(line)s: %(problem)s", line=line, problem=problem)
                if line
                else problem
            }
        )

    def __str__(self) -> str:
        return self.fields["file"]


class Unreachable(BookablesError):
    """An outside server, such as mail or LDAP, did not answer, or gave an unusable answer."""


class Refused(BookablesError):
    """A request for a booking was refused.

    `times` are other times that would work, nearest first. `profiles` are other profiles that are
    free at the time asked for. `short_advice` is the advice without its list of `times`, for a page
    that offers those as buttons.
    """

    def __init__(
        self,
        refusal: Refusal,
        advice: str = "",
        times: Sequence[Span] = (),
        profiles: Sequence[str] = (),
        short_advice: str = "",
    ) -> None:
        super().__init__(f"{refusal.detail} {advice}".strip())
        self.refusal = refusal
        self.times, self.profiles = times, profiles
        self.nearest = times[0] if times else None
        self.without_times = f"{refusal.detail} {short_advice}".strip() if times else str(self)


class TooManyAttempts(BookablesError):
    """There have been too many failed sign-ins, and the person must wait."""


def raise_if_invalid(problems: Mapping[str, str | None]) -> None:
    """Raises `Invalid` if any field has a problem."""
    if found := {name: problem for name, problem in problems.items() if problem}:
        raise Invalid(found)
