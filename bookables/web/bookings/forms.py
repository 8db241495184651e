"""The form for a start and an end, typed as wall-clock times in the person's zone."""

from datetime import datetime

from wtforms import DateTimeLocalField, RadioField, SelectChoice
from wtforms.validators import Optional

from bookables.core.admission import RefusalCode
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
    SelectChoice(Occurrence.FIRST.value, "The first, before the clocks go back"),
    SelectChoice(Occurrence.SECOND.value, "The second, after they go back"),
]


class WallClockField(DateTimeLocalField):
    def __init__(self, label: str, **kwargs: object) -> None:
        formats = ["%Y-%m-%dT%H:%M", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M"]
        super().__init__(label, [REQUIRED], format=formats, **kwargs)  # type: ignore[arg-type]

    def process_formdata(self, valuelist: list[str]) -> None:
        try:
            super().process_formdata(valuelist)
        except ValueError:
            raise ValueError("That is not a date and time that we can read.") from None


class SpanForm(Form):
    """A start and an end. For a time that happens twice, it asks which one is meant."""

    start = WallClockField("Start")
    end = WallClockField("End")
    start_occurrence = RadioField("Which start", [Optional()], choices=OCCURRENCES)
    end_occurrence = RadioField("Which end", [Optional()], choices=OCCURRENCES)

    @staticmethod
    def values_for(span: Span) -> dict[str, str]:
        """Returns the field values that mean exactly this span, even within a repeated hour."""
        values = {}
        for name, moment in (("start", span.start), ("end", span.end)):
            values[name] = wall_clock(moment)
            if occurrence := occurrence_of(moment, zone()):
                values[f"{name}_occurrence"] = occurrence.value
        return values

    @classmethod
    def showing(cls, span: Span | None) -> "SpanForm":
        """Returns a form that is filled in with a span."""
        if span is None:
            return cls()
        return cls(start=to_local(span.start, zone()), end=to_local(span.end, zone()))

    def span(self, current: Span | None = None) -> Span:
        """Returns the span that was typed, in UTC.

        A field that still shows its time from `current` keeps that exact time, with its seconds.
        """
        moments, problems = {}, {}
        for name in ("start", "end"):
            try:
                moments[name] = self._moment(name, getattr(current, name, None))
            except (AmbiguousTime, ImpossibleTime) as error:
                problems[name] = str(error)
        if problems:
            raise Invalid(problems)
        return Span(**moments)

    def dragged_span(self, current: Span) -> Span:
        """Returns the span to which `current` was dragged on a calendar.

        A move keeps the elapsed length, even across a change of the clocks. The end at which the
        calendar drew it is then ignored, because the clocks may skip or repeat that time.
        """
        try:
            start = self._moment("start", current.start)
        except (AmbiguousTime, ImpossibleTime) as error:
            raise Invalid({"start": str(error)}) from None
        if start == current.start:
            return self.span(current)
        return Span(start, start + round(current.minutes) * MINUTE)

    def is_ambiguous(self, name: str) -> bool:
        """Tells whether the named field's time happens twice, because the clocks go back."""
        try:
            if self[name].data:
                to_utc(self[name].data, zone())
        except (AmbiguousTime, ImpossibleTime) as error:
            return isinstance(error, AmbiguousTime)
        return False

    def field_for(self, refused: Refused) -> str | None:
        return {RefusalCode.FORBID_TIME: "start", RefusalCode.MAX_TIME: "end"}.get(
            refused.refusal.code
        )

    def _moment(self, name: str, current: datetime | None) -> datetime:
        typed, which = floor_minute(self[name].data), self[f"{name}_occurrence"].data
        if current and not which and typed == floor_minute(to_local(current, zone())):
            return current
        return to_utc(typed, zone(), Occurrence(which) if which else None)
