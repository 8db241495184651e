"""The page that finds the earliest free slot on each profile, and books it."""

from datetime import UTC, datetime

from flask import flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from wtforms import SelectChoice, SelectField

from bookables import clock
from bookables.core.spans import MINUTE, Span, ceil_minute
from bookables.errors import Invalid
from bookables.services.base import permissions
from bookables.services.bookings import new_booking
from bookables.services.capacity import earliest_slot, snapshot
from bookables.web.base import shared_blueprints
from bookables.web.base.formatting import format_span
from bookables.web.base.forms import Form, NumberField, flashing_errors, go_back, optional_number
from bookables.web.base.security import actor
from bookables.web.bookings.offers import to_book

blueprint = shared_blueprints.GUEST_PAGES

UNITS = {"hours": 60, "minutes": 1, "days": 24 * 60}


class SlotForm(Form):
    class Meta:
        csrf = False

    length = NumberField("Length", default=2)
    unit = SelectField("Unit", choices=[SelectChoice(unit) for unit in UNITS], default="hours")
    min_vram_gib = optional_number("Least VRAM", "")


@blueprint.get("/earliest")
def find_slot() -> ResponseReturnValue:
    form, slots, minutes = SlotForm(request.args or None), None, 0
    if form.validate():
        minutes = (form.length.data or 0) * UNITS[form.unit.data]
        try:
            slots = earliest_slot.search(actor(), minutes, form.min_vram_gib.data or 0)
        except Invalid as invalid:
            for name, problem in invalid.fields.items():
                is_length = name == "minutes"
                form.add_error(
                    "length" if is_length else name,
                    "Choose from 1 minute to 90 days." if is_length else problem,
                )
    page = render_template("capacity/earliest_slot.html", form=form, slots=slots, minutes=minutes)
    return page, form.status


@blueprint.post("/desktops/<id:desktop_id>/earliest")
def take_slot(desktop_id: int) -> ResponseReturnValue:
    desktop = permissions.get_desktop(actor(), desktop_id)
    seconds, minutes = (request.form.get(key, 0, int) for key in ("start", "minutes"))
    with flashing_errors(lambda no: to_book(desktop_id, no.times)):
        if not (0 < seconds < 2**33 and 0 < minutes <= earliest_slot.LONGEST_MINUTES):
            raise Invalid({"start": "Choose one of the slots."})
        # The earliest allowed start gets later while the page is open, so the slot may shift.
        opens = snapshot.rule_of(desktop).earliest_start(clock.now())
        start = max(datetime.fromtimestamp(seconds, UTC), opens, ceil_minute(clock.now()))
        booking = new_booking.book(actor(), desktop_id, Span(start, start + minutes * MINUTE))
        flash(f"Booked {desktop.name} for {format_span(booking.span)}.", "success")
        return redirect(url_for("bookings.show", booking_id=booking.id), 303)
    return go_back(url_for(".find_slot"))
