"""The page on which a booking's command is set, changed and removed."""

from flask import Blueprint, flash, redirect, render_template, url_for
from flask.typing import ResponseReturnValue
from wtforms import TextAreaField

from bookables.core.i18n import _, lazy_gettext
from bookables.services.bookings import commands
from bookables.web.base.forms import Form, flashing_errors
from bookables.web.base.security import actor

blueprint = Blueprint("unattended", __name__, url_prefix="/bookings/<id:booking_id>/command")
blueprint.add_app_template_global(commands.status_of, "command_status")
blueprint.add_app_template_global(commands.may_change, "may_change_command")
blueprint.add_app_template_global(commands.is_offered, "command_is_offered")


class CommandForm(Form):
    command = TextAreaField(
        lazy_gettext("Command"),
        description=lazy_gettext(
            "It runs in your home folder once the desktop is up, and may have several "
            "lines. When it exits, the booking ends and the desktop shuts down."
        ),
    )


@blueprint.route("", methods=["GET", "POST"])
def edit(booking_id: int) -> ResponseReturnValue:
    booking = commands.get_readable(actor(), booking_id)
    form = CommandForm(command=booking.command)
    if form.validate_on_submit():
        with form.showing_errors():
            return _save(booking_id, form.command.data)
    return render_template("unattended/edit.html", booking=booking, form=form), form.status


@blueprint.post("/remove")
def remove(booking_id: int) -> ResponseReturnValue:
    with flashing_errors():
        return _save(booking_id, None)
    return _to_booking(booking_id)


def _save(booking_id: int, text: str | None) -> ResponseReturnValue:
    saved = commands.change(actor(), booking_id, text).command
    flash(_("The command is saved.") if saved else _("The booking now has no command."), "success")
    return _to_booking(booking_id)


def _to_booking(booking_id: int) -> ResponseReturnValue:
    return redirect(url_for("bookings.show", booking_id=booking_id), 303)
