"""Resets, data disks, ways to connect, SSH keys and the search for a slot."""

from datetime import UTC, datetime

from flask import Blueprint, Response, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from wtforms import SelectChoice, SelectField, TextAreaField

from bookables import clock
from bookables.core.guests import fingerprint, host_name
from bookables.core.spans import MINUTE, Span, ceil_minute
from bookables.errors import Invalid
from bookables.models.desktops import Desktop
from bookables.services.base import permissions
from bookables.services.bookings import bookings, check_ins
from bookables.services.capacity import earliest_slot, snapshot
from bookables.services.desktops import desktop_limits, guest_access, resets
from bookables.services.storage import templates
from bookables.web.formatting import say_span
from bookables.web.forms import Form, NumberField, flashing_errors, go_back, optional_number
from bookables.web.security import actor

blueprint = Blueprint("living", __name__)
blueprint.add_app_template_global(guest_access.connection_info, "connection_info")
blueprint.add_app_template_global(desktop_limits.usage_of, "desktop_usage_of")
blueprint.add_app_template_global(desktop_limits.most_desktops, "most_desktops")
blueprint.add_app_template_global(templates.may_author, "may_author")

UNITS = {"hours": 60, "minutes": 1, "days": 24 * 60}


class KeysForm(Form):
    keys = TextAreaField(
        "Public keys",
        description="One a line, as in ~/.ssh/id_ed25519.pub. Linux desktops get them at their "
        "next start.",
    )


class SlotForm(Form):
    class Meta:
        csrf = False

    length = NumberField("Length", default=2)
    unit = SelectField("Unit", choices=[SelectChoice(unit) for unit in UNITS], default="hours")
    min_vram_gib = optional_number("Least VRAM", "")


class DataDiskForm(Form):
    data_gib = NumberField("Size", default=20)


def rdp_response(desktop: Desktop) -> Response:
    headers = {"Content-Disposition": f'attachment; filename="{host_name(desktop.name)}.rdp"'}
    text = guest_access.connection_info(actor(), desktop).rdp()
    check_ins.claim(actor(), desktop.id)
    return Response(text, 200, headers, "application/x-rdp")


@blueprint.get("/desktops/<id:desktop_id>/desktop.rdp")
def rdp(desktop_id: int) -> Response:
    return rdp_response(permissions.get_desktop(actor(), desktop_id))


@blueprint.post("/desktops/<id:desktop_id>/reset")
def reset(desktop_id: int) -> ResponseReturnValue:
    with flashing_errors():
        flash(f"Resetting {resets.reset(actor(), desktop_id).name}.", "success")
    return redirect(url_for("desktops.show", desktop_id=desktop_id), 303)


@blueprint.route("/desktops/<id:desktop_id>/data-disk", methods=["GET", "POST"])
def data_disk(desktop_id: int) -> ResponseReturnValue:
    desktop, form = permissions.get_desktop(actor(), desktop_id), DataDiskForm()
    if form.validate_on_submit():
        with form.showing_errors():
            guest_access.add_data_disk(actor(), desktop_id, form.data_gib.data or 0)
            flash("The data disk is there from the desktop's next start.", "success")
            return redirect(url_for("desktops.show", desktop_id=desktop_id), 303)
    return render_template("desktops/data_disk.html", desktop=desktop, form=form), form.status


@blueprint.route("/account/ssh-keys", methods=["GET", "POST"])
def keys() -> ResponseReturnValue:
    saved = actor().ssh_keys or []
    form = KeysForm(keys="\n".join(saved))
    if form.validate_on_submit():
        with form.showing_errors():
            guest_access.set_keys(actor(), form["keys"].data or "")
            flash("Saved your keys.", "success")
            return redirect(request.path, 303)
    listed = [(fingerprint(key), " ".join(key.split()[2:])) for key in saved]
    return render_template("account/ssh_keys.html", form=form, listed=listed), form.status


@blueprint.get("/earliest")
def find_slot() -> ResponseReturnValue:
    form, slots, minutes = SlotForm(request.args or None), None, 0
    if form.validate():
        minutes = (form.length.data or 0) * UNITS[form.unit.data]
        try:
            slots = earliest_slot.search(actor(), minutes, form.min_vram_gib.data or 0)
        except Invalid as invalid:
            for name, problem in invalid.fields.items():
                long = name == "minutes"
                form.blame(
                    "length" if long else name,
                    "Choose from 1 minute to 90 days." if long else problem,
                )
    page = render_template("desktops/earliest.html", form=form, slots=slots, minutes=minutes)
    return page, form.status


@blueprint.post("/desktops/<id:desktop_id>/earliest")
def take_slot(desktop_id: int) -> ResponseReturnValue:
    desktop = permissions.get_desktop(actor(), desktop_id)
    seconds, minutes = (request.form.get(key, 0, int) for key in ("start", "minutes"))
    with flashing_errors():
        if not (0 < seconds < 2**33 and 0 < minutes <= earliest_slot.LONGEST_MINUTES):
            raise Invalid({"start": "Choose one of the slots."})
        # The first start allowed moves on while someone reads the page.
        opens = snapshot.rule_of(desktop).earliest_start(clock.now())
        start = max(datetime.fromtimestamp(seconds, UTC), opens, ceil_minute(clock.now()))
        booking = bookings.book(actor(), desktop_id, Span(start, start + minutes * MINUTE))
        flash(f"Booked {desktop.name} for {say_span(booking.span)}.", "success")
        return redirect(url_for("bookings.show", booking_id=booking.id), 303)
    return go_back(url_for(".find_slot"))
