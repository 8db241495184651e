"""The forms for weekly series, their dates and closed days."""

import hashlib
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from typing import Any, Self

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
from bookables.core.i18n import lazy_gettext, lazy_pgettext
from bookables.core.priorities import RuleTerms
from bookables.core.recurrence import WEEKDAYS, MeetingHours, WeeklyPattern
from bookables.core.spans import MINUTE
from bookables.core.wallclock import Occurrence, format_date, to_local
from bookables.services.base.site import get_site
from bookables.services.series.dates import Consent
from bookables.services.series.series_changes import Scope
from bookables.web.base.formatting import zone
from bookables.web.base.forms import REQUIRED, Form, NumberField, TextField
from bookables.web.bookings.forms import OCCURRENCES

SCOPES = [
    SelectChoice(Scope.ONE.value, lazy_gettext("Only this date")),
    SelectChoice(Scope.FOLLOWING.value, lazy_gettext("This and the following")),
    SelectChoice(Scope.ALL.value, lazy_gettext("All dates still to come")),
]
TERM = timedelta(weeks=12)
USUAL_START = time(9)
USUAL_MINUTES = 120


def _weekdays() -> list[SelectChoice]:
    week = (date.fromisocalendar(2001, 1, number) for number in range(1, 8))
    names = (format_date(day, "ccc").capitalize() for day in week)
    return [SelectChoice(*pair) for pair in zip(WEEKDAYS, names, strict=True)]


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
    start = TimeField(lazy_pgettext("time of day", "From"), [REQUIRED])
    end = TimeField(lazy_pgettext("time of day", "To"), [REQUIRED])
    head_start = NumberField(
        lazy_gettext("Head start"),
        [Optional()],
        default=0,
        description=lazy_gettext("Boots early, to be up on time. It counts as booked time."),
    )
    occurrence = RadioField(
        lazy_gettext("Where a time happens twice"), [Optional()], choices=OCCURRENCES
    )

    def hours(self) -> MeetingHours:
        assert self.start.data is not None
        assert self.end.data is not None
        which = Occurrence(self.occurrence.data) if self.occurrence.data else None
        return MeetingHours(self.start.data, self.end.data, self.head_start.data or 0, which)


class PatternForm(HoursForm):
    weekdays = SelectMultipleField(lazy_pgettext("days of the week", "Every"), choices=_weekdays)
    first_day = DateField(lazy_gettext("First day"), [REQUIRED])
    last_day = DateField(lazy_gettext("Last day"), [REQUIRED])

    @classmethod
    def within(cls, rule: RuleTerms | None, head_start: int = 0) -> Self:
        """Returns a form whose default times and days are ones that the rule allows."""
        now, day = clock.now(), timedelta(days=1)
        minutes, earliest = USUAL_MINUTES, now
        if rule:
            head_start = min(head_start, rule.max_time // 2)
            minutes, earliest = min(minutes, rule.max_time - head_start), rule.earliest_start(now)
        first = datetime.combine(to_local(now, zone()).date() + day, USUAL_START)
        while first - head_start * MINUTE < to_local(earliest, zone()):
            first += day
        last = first + TERM
        if rule and (latest := rule.quota.latest_start(now, get_site().zone)):
            last = min(last, first + day * max(0, (to_local(latest, zone()) - first).days))
        return cls(
            start=USUAL_START,
            end=(first + minutes * MINUTE).time(),
            head_start=head_start,
            first_day=first.date(),
            last_day=last.date(),
        )

    def pattern(self) -> WeeklyPattern:
        values: dict[str, Any] = self.data
        weekdays = frozenset(map(WEEKDAYS.index, values["weekdays"] or ()))
        return WeeklyPattern(weekdays, values["first_day"], values["last_day"], self.hours())


class MoveForm(HoursForm):
    day = DateField(
        lazy_gettext("Day"),
        [REQUIRED],
        description=lazy_gettext("The other dates shift by as many days."),
    )
    scope = RadioField(lazy_gettext("Apply to"), choices=SCOPES, default=Scope.ONE.value)


class ClosureForm(Form):
    name = TextField(lazy_gettext("Occasion"), [REQUIRED])
    first = DateField(lazy_gettext("First day"), [REQUIRED])
    last = DateField(
        lazy_gettext("Last day"), [Optional()], description=lazy_gettext("Empty for one day.")
    )


class ReopeningForm(Form):
    class Meta:
        # The page's own token is checked for every form. This one would have a prefix.
        csrf = False

    first = DateField(lazy_gettext("First day"), [REQUIRED])
    last = DateField(lazy_gettext("Last day"), [REQUIRED])


class HolidayFileForm(Form):
    file = FileField(
        lazy_gettext("Calendar file"),
        [FileRequired(lazy_gettext("Choose a file."))],
        description=lazy_gettext("An .ics file. You see its days before anything is saved."),
    )
