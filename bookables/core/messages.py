"""A message as data: the key of its wording in the catalogue, and the values to put into it."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Any, Self

from bookables.core.spans import Span


@dataclass(frozen=True, init=False)
class Message:
    """Something to tell a person, before it is put into words in their time zone.

    A value is a string, a number, a `datetime`, a `date`, a `timedelta`, a `Span`, another message,
    or a list of these. None stands for a part that is left out.
    """

    key: str
    values: Mapping[str, Any]

    def __init__(self, key: str, /, **values: object) -> None:
        object.__setattr__(self, "key", key)
        object.__setattr__(self, "values", values)

    def with_values(self, **values: object) -> Self:
        """Returns a copy in which these values are added or replaced."""
        return type(self)(self.key, **{**self.values, **values})


def to_json(value: object) -> Any:
    """Returns a message, or one of its values, as it is stored and as the API gives it."""
    match value:
        case Message():
            return {"key": value.key, "values": {k: to_json(v) for k, v in value.values.items()}}
        case Span():
            return {"span": [_utc(value.start), _utc(value.end)]}
        case datetime():
            return {"time": _utc(value)}
        case date():
            return {"date": value.isoformat()}
        case timedelta():
            return {"seconds": value.total_seconds()}
        case list() | tuple():
            return [to_json(item) for item in value]
    return value


def from_json(stored: object) -> Any:
    """Reverses `to_json`."""
    match stored:
        case {"key": key, "values": values}:
            return Message(key, **{name: from_json(value) for name, value in values.items()})
        case {"span": [start, end]}:
            return Span(datetime.fromisoformat(start), datetime.fromisoformat(end))
        case {"time": moment}:
            return datetime.fromisoformat(moment)
        case {"date": day}:
            return date.fromisoformat(day)
        case {"seconds": seconds}:
            return timedelta(seconds=seconds)
        case list():
            return [from_json(item) for item in stored]
    return stored


def _utc(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat()
