"""The forms for weekly series, their dates and closed days."""

import hashlib
from contextlib import suppress
from datetime import date, time, timedelta
from typing import Any

from flask import request
from flask_wtf.file import FileField, FileRequired
from wtforms import (
    DateField,
    RadioField,
    SelectChoice,
    SelectMultipleField,
    TimeField,
)
from wtforms.validators import Optional

from bookables import clock
from bookables.core.recurrence import WEEKDAYS, MeetingHours, WeeklyPattern
from bookables.core.wallclock import Occurrence
from bookables.services.series.dates import Consent
from bookables.services.series.series_changes import Scope
from bookables.web.base.formatting import zone
from bookables.web.base.forms import REQUIRED, Form, NumberField, TextField
from bookables.web.bookings.forms import OCCURRENCES

SCOPES = [
    SelectChoice(Scope.ONE.value, "Only this date"),
    SelectChoice(Scope.FOLLOWING.value, "This and the following"),
    SelectChoice(Scope.ALL.value, "All dates still to come"),
]
TERM = timedelta(weeks=12)


class PreviewedForm(Form):
    """A form that is posted twice: first for a preview, and then with the dates ticked in it."""

    @property
    def fingerprint(self) -> str:
        """A hash of the form's values, which shows whether they changed after the preview."""
        typed = [(field.name, field.data) for field in self if field.name != "csrf_token"]
        return hashlib.sha256(repr(typed).encode()).hexdigest()

    def consent(self) -> Consent | None:
        """Returns the ticked dates, or None unless a preview of these same values was confirmed.

        Each date comes with the number of bookings that the preview said it would displace.
        """
        if request.form.get("confirmed") != self.fingerprint:
            return None
        chosen = {}
        for value in request.form.getlist("take"):
            key, _, displaces = value.partition(":")
            with suppress(ValueError):
                chosen[key] = int(displaces)
        return Consent(chosen)


class HoursForm(PreviewedForm):
    start = TimeField("From", [REQUIRED], default=time(9))
    end = TimeField("To", [REQUIRED], default=time(11))
    head_start = NumberField(
        "Head start",
        [Optional()],
        default=0,
        description="Boots early, to be up on time. It counts as booked time.",
    )
    occurrence = RadioField("Where a time happens twice", [Optional()], choices=OCCURRENCES)

    def hours(self) -> MeetingHours:
        assert self.start.data is not None
        assert self.end.data is not None
        which = Occurrence(self.occurrence.data) if self.occurrence.data else None
        return MeetingHours(self.start.data, self.end.data, self.head_start.data or 0, which)


def _tomorrow() -> date:
    return clock.now().astimezone(zone()).date() + timedelta(days=1)


class PatternForm(HoursForm):
    weekdays = SelectMultipleField(
        "Every", choices=[SelectChoice(day, day.capitalize()) for day in WEEKDAYS]
    )
    first_day = DateField("First day", [REQUIRED], default=_tomorrow)
    last_day = DateField("Last day", [REQUIRED], default=lambda: _tomorrow() + TERM)

    def pattern(self) -> WeeklyPattern:
        values: dict[str, Any] = self.data
        weekdays = frozenset(map(WEEKDAYS.index, values["weekdays"] or ()))
        return WeeklyPattern(weekdays, values["first_day"], values["last_day"], self.hours())


class MoveForm(HoursForm):
    day = DateField("Day", [REQUIRED], description="The other dates shift by as many days.")
    scope = RadioField("Apply to", choices=SCOPES, default=Scope.ONE.value)


class ClosureForm(Form):
    name = TextField("Occasion", [REQUIRED])
    first = DateField("First day", [REQUIRED])
    last = DateField("Last day", [Optional()], description="Empty for one day.")


class HolidayFileForm(Form):
    file = FileField(
        "Calendar file",
        [FileRequired("Choose a file.")],
        description="An .ics file. You see its days before anything is saved.",
    )
