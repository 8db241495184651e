"""The forms for a floating booking, which has a length and a deadline in place of an end."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from wtforms import SelectChoice, SelectField, TextAreaField
from wtforms.validators import Optional

from bookables import clock
from bookables.core.admission import RefusalCode
from bookables.core.i18n import _, lazy_gettext
from bookables.core.spans import MINUTE, Span, ceil_minute
from bookables.core.wallclock import to_local
from bookables.errors import Invalid, Refused
from bookables.models.bookings import Booking
from bookables.services.bookings.new_booking import LONGEST_WINDOW
from bookables.web.base.formatting import zone
from bookables.web.base.forms import REQUIRED, NumberField
from bookables.web.bookings.forms import (
    WallClockField,
    WallClockForm,
    occurrence_field,
    wall_clock_values,
)

# The minutes in each unit of a length.
UNITS = {"hours": 60, "minutes": 1, "days": 24 * 60}
_UNIT_LABELS = {
    "hours": lazy_gettext("hours"),
    "minutes": lazy_gettext("minutes"),
    "days": lazy_gettext("days"),
}


@dataclass(frozen=True)
class Asked:
    """What a person asked to book. With `finish_by`, it may lie later than `span`."""

    span: Span
    finish_by: datetime | None = None
    command: str | None = None


def unit_field() -> SelectField:
    choices = [SelectChoice(unit, label) for unit, label in _UNIT_LABELS.items()]
    return SelectField(lazy_gettext("Unit"), choices=choices, default="hours")


class DeadlineForm(WallClockForm):
    """Lets a booking float, or changes the length and deadline of one that does."""

    length = NumberField(lazy_gettext("Length"), [REQUIRED], default=1)
    unit = unit_field()
    finish_by = WallClockField(lazy_gettext("Finished by"))
    finish_by_occurrence = occurrence_field(lazy_gettext("Which deadline"))

    @classmethod
    def showing(cls, booking: Booking) -> "DeadlineForm":
        deadline = booking.finish_by if booking.floats else None
        local = deadline and to_local(deadline, zone())
        return cls(formdata=None, finish_by=local, **_in_units(booking.span.length))

    @staticmethod
    def deadline_values(length: timedelta, finish_by: datetime) -> dict[str, str]:
        values = {name: str(value) for name, value in _in_units(length).items()}
        return values | wall_clock_values(finish_by=ceil_minute(finish_by))

    def minutes(self) -> int:
        minutes = (self.length.data or 0) * UNITS[self.unit.data]
        if not 0 < minutes <= LONGEST_WINDOW / MINUTE:
            raise Invalid(
                {"length": _("Choose from 1 minute to %(days)s days.", days=LONGEST_WINDOW.days)}
            )
        return minutes

    def deadline(self, current: datetime | None) -> datetime:
        return self.moments(finish_by=current)["finish_by"]

    def field_for(self, refused: Refused) -> str | None:
        return {RefusalCode.FORBID_TIME: "finish_by", RefusalCode.MAX_TIME: "length"}.get(
            refused.refusal.code
        )


class FloatingForm(DeadlineForm):
    """Makes a floating booking."""

    not_before = WallClockField(
        lazy_gettext("Not before"),
        [Optional()],
        description=lazy_gettext("Leave it empty to start as soon as possible."),
    )
    not_before_occurrence = occurrence_field(lazy_gettext("Which earliest start"))
    command = TextAreaField(
        lazy_gettext("Command"),
        description=lazy_gettext(
            "Optional. It runs in the desktop, and the booking ends when it exits."
        ),
    )

    @classmethod
    def values_for(cls, asked: Asked) -> dict[str, str]:
        """Returns the field values that ask for exactly this."""
        values = cls.deadline_values(asked.span.length, asked.finish_by or asked.span.end)
        if asked.span.start > ceil_minute(clock.now()):
            values |= wall_clock_values(not_before=asked.span.start)
        return values | ({"command": asked.command} if asked.command else {})

    def asked(self) -> Asked:
        names = ("finish_by", "not_before") if self.not_before.data else ("finish_by",)
        typed, now = self.moments(**dict.fromkeys(names)), ceil_minute(clock.now())
        # An earliest start that has passed while the page was open now rules out nothing.
        start = max(typed.get("not_before", now), now)
        span = Span(start, start + self.minutes() * MINUTE)
        return Asked(span, typed["finish_by"], self.command.data or None)


def _in_units(length: timedelta) -> dict[str, int | str]:
    minutes = round(length / MINUTE)
    unit = "minutes" if minutes % UNITS["hours"] else "hours"
    return {"length": minutes // UNITS[unit], "unit": unit}
