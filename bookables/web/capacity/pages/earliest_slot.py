"""The page that finds the earliest free slot on each profile, and books it."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta

from flask import flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from wtforms import SelectChoice, SelectField

from bookables import clock
from bookables.core.i18n import _, lazy_gettext
from bookables.core.spans import MINUTE, Span, ceil_minute
from bookables.core.text import MAX_INTEGER
from bookables.db import fetch_all
from bookables.errors import Conflict, Invalid, NotFound, Refused
from bookables.models.desktops import Desktop
from bookables.services.base import permissions
from bookables.services.bookings import booking_lookup, new_booking
from bookables.services.capacity import earliest_slot, gpu_choices, snapshot
from bookables.web.base import shared_blueprints
from bookables.web.base.formatting import wall_clock
from bookables.web.base.forms import Form, NumberField, flashing_errors, go_back, optional_number
from bookables.web.base.security import actor
from bookables.web.bookings import offers
from bookables.web.bookings.floating_forms import UNITS, Asked, FloatingForm, unit_field
from bookables.web.bookings.links import calendar_url
from bookables.web.bookings.wording import booked_message
from bookables.web.desktops.pages.desktops import own_desktops

blueprint = shared_blueprints.GUEST_PAGES

# The deadline that is suggested for a floating booking is this long after the slot's end.
SUGGESTED_SLACK = timedelta(days=1)


class SlotForm(Form):
    class Meta:
        csrf = False

    length = NumberField(lazy_gettext("Length"), default=2)
    unit = unit_field()
    min_vram_gib = optional_number(lazy_gettext("Least VRAM"), "")
    desktop = SelectField(lazy_gettext("Desktop"), default="")


@blueprint.get("/earliest")
def find_slot() -> ResponseReturnValue:
    # A calendar's link names only the desktop, and leaves the other fields at their defaults.
    typed = request.args if request.args.keys() - {"desktop"} else None
    form, slots, minutes = SlotForm(typed, desktop=request.args.get("desktop", "")), None, 0
    desktop = _named_desktop()
    listed = dict.fromkeys([*fetch_all(own_desktops()), *filter(None, [desktop])])
    named = (SelectChoice(str(each.id), each.name) for each in listed)
    form.desktop.choices = [SelectChoice("", _("Any of mine")), *named]
    if form.validate():
        minutes = (form.length.data or 0) * UNITS[form.unit.data]
        try:
            slots = earliest_slot.search(actor(), minutes, form.min_vram_gib.data or 0, desktop)
        except Invalid as invalid:
            for name, problem in invalid.fields.items():
                is_length = name == "minutes"
                form.add_error(
                    "length" if is_length else name,
                    _("Choose from 1 minute to 90 days.") if is_length else problem,
                )
    page = render_template(
        "capacity/earliest_slot.html",
        form=form,
        slots=slots,
        minutes=minutes,
        floating_url=_floating_url,
    )
    return page, form.status


@blueprint.post("/desktops/<id:desktop_id>/earliest")
def take_slot(desktop_id: int) -> ResponseReturnValue:
    desktop = permissions.get_desktop(actor(), desktop_id)
    seconds, minutes = (request.form.get(key, 0, int) for key in ("start", "minutes"))
    profile = request.form.get("profile")
    with flashing_errors(lambda no: offers.for_slot(no, desktop_id, span, profile)):
        if not (0 < seconds < 2**33 and 0 < minutes <= earliest_slot.LONGEST_MINUTES):
            raise Invalid({"start": _("Choose one of the slots.")})
        # The earliest allowed start gets later while the page is open, so the slot may shift.
        start = max(datetime.fromtimestamp(seconds, UTC), _earliest_start(desktop, profile))
        span = Span(start, start + minutes * MINUTE)
        booking = new_booking.book(actor(), desktop_id, span, profile=profile)
        flash(booked_message(booking), "success")
        return redirect(url_for("bookings.show", booking_id=booking.id), 303)
    return go_back(url_for(".find_slot"))


def _floating_url(desktop: Desktop, profile: str, slot: Span) -> str:
    """Returns the address of the calendar, filled in to float from now until after the slot."""
    asked = Asked(slot.starting(clock.now()), slot.end + SUGGESTED_SLACK)
    values = FloatingForm.values_for(offers.widened(asked, slot))
    return calendar_url(desktop, profile, wall_clock(slot.start), **values)


def _named_desktop() -> Desktop | None:
    """Returns the desktop that the address names. The form reports one that cannot be booked."""
    desktop_id = request.args.get("desktop", 0, int)
    with suppress(NotFound, Conflict):
        if 0 < desktop_id <= MAX_INTEGER:
            return booking_lookup.bookable(actor(), desktop_id)
    return None


def _earliest_start(desktop: Desktop, profile: str | None) -> datetime:
    """Returns the earliest start that is allowed now. If there is no rule, booking will say so."""
    now, gpu = clock.now(), gpu_choices.resource_for(desktop, profile)
    with suppress(Refused):
        return max(ceil_minute(now), snapshot.rule_of(desktop, resource=gpu).earliest_start(now))
    return ceil_minute(now)
