"""The form for a start and an end, typed as wall-clock times in the person's zone."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from wtforms import DateTimeLocalField, RadioField, SelectChoice
from wtforms.validators import Optional

from bookables.core.admission import RefusalCode
from bookables.core.i18n import _, lazy_gettext, lazy_pgettext
from bookables.core.spans import MINUTE, Span, floor_minute
from bookables.core.wallclock import (
    AmbiguousTime,
    ImpossibleTime,
    Occurrence,
    occurrence_of,
    to_local,
    to_utc,
)
from bookables.errors import Invalid, Refused
from bookables.web.base.formatting import wall_clock, zone
from bookables.web.base.forms import REQUIRED, Form

OCCURRENCES = [
    SelectChoice(Occurrence.FIRST.value, lazy_gettext("The first, before the clocks go back")),
    SelectChoice(Occurrence.SECOND.value, lazy_gettext("The second, after they go back")),
]


class WallClockField(DateTimeLocalField):
    def __init__(self, label: str, validators: Sequence[Any] = (REQUIRED,), **kwargs: Any) -> None:
        formats = ["%Y-%m-%dT%H:%M", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M"]
        super().__init__(label, list(validators), format=formats, **kwargs)

    def process_formdata(self, valuelist: list[str]) -> None:
        try:
            super().process_formdata(valuelist)
        except ValueError:
            raise ValueError(_("That is not a date and time that we can read.")) from None


def occurrence_field(label: str) -> RadioField:
    return RadioField(label, [Optional()], choices=OCCURRENCES)


def wall_clock_values(**moments: datetime) -> dict[str, str]:
    """Returns the field values that mean exactly these times, even within a repeated hour."""
    values = {}
    for name, moment in moments.items():
        values[name] = wall_clock(moment)
        if occurrence := occurrence_of(moment, zone()):
            values[f"{name}_occurrence"] = occurrence.value
    return values


class WallClockForm(Form):
    """For a time that happens twice, it asks which one is meant, in the field NAME_occurrence."""

    def moments(self, **current: datetime | None) -> dict[str, datetime]:
        """Returns the times that were typed in the named fields, in UTC.

        A field that still shows its `current` time keeps that exact time, with its seconds.
        """
        moments, problems = {}, {}
        for name, moment in current.items():
            try:
                moments[name] = self._moment(name, moment)
            except (AmbiguousTime, ImpossibleTime) as error:
                problems[name] = str(error)
        if problems:
            raise Invalid(problems)
        return moments

    def is_ambiguous(self, name: str) -> bool:
        """Tells whether the named field's time happens twice, because the clocks go back."""
        try:
            if self[name].data:
                to_utc(self[name].data, zone())
        except (AmbiguousTime, ImpossibleTime) as error:
            return isinstance(error, AmbiguousTime)
        return False

    def _moment(self, name: str, current: datetime | None) -> datetime:
        typed, which = floor_minute(self[name].data), self[f"{name}_occurrence"].data
        if current and not which and typed == floor_minute(to_local(current, zone())):
            return current
        return to_utc(typed, zone(), Occurrence(which) if which else None)


class SpanForm(WallClockForm):
    """A start and an end."""

    start = WallClockField(lazy_pgettext("time", "Start"))
    end = WallClockField(lazy_pgettext("time", "End"))
    start_occurrence = occurrence_field(lazy_gettext("Which start"))
    end_occurrence = occurrence_field(lazy_gettext("Which end"))

    @staticmethod
    def values_for(span: Span) -> dict[str, str]:
        return wall_clock_values(start=span.start, end=span.end)

    @classmethod
    def showing(cls, span: Span | None, **options: Any) -> "SpanForm":
        """Returns a form that is filled in with a span."""
        if span is None:
            return cls(**options)
        return cls(start=to_local(span.start, zone()), end=to_local(span.end, zone()), **options)

    def span(self, current: Span | None = None) -> Span:
        """Returns the span that was typed. A field that was left alone keeps its `current` time."""
        start, end = (current.start, current.end) if current else (None, None)
        return Span(**self.moments(start=start, end=end))

    def dragged_span(self, current: Span) -> Span:
        """Returns the span to which `current` was dragged on a calendar.

        A move keeps the elapsed length, even across a change of the clocks. The end at which the
        calendar drew it is then ignored, because the clocks may skip or repeat that time.
        """
        start = self.moments(start=current.start)["start"]
        if start == current.start:
            return self.span(current)
        return Span(start, start + round(current.minutes) * MINUTE)

    def field_for(self, refused: Refused) -> str | None:
        return {RefusalCode.FORBID_TIME: "start", RefusalCode.MAX_TIME: "end"}.get(
            refused.refusal.code
        )
