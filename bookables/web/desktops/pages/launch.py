"""The page that starts a desktop now, on a card that the person chooses."""

import math

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from bookables.core.i18n import _
from bookables.errors import Invalid, Refused
from bookables.services.base import permissions
from bookables.services.bookings import new_booking
from bookables.services.capacity import snapshot
from bookables.services.desktops import card_choice, consoles
from bookables.web.base.forms import Form
from bookables.web.base.security import actor
from bookables.web.bookings.offers import to_book

blueprint = Blueprint("launch", __name__)

DEFAULT_MINUTES = 60


@blueprint.route("/desktops/<id:desktop_id>/launch", methods=["GET", "POST"])
def show(desktop_id: int) -> ResponseReturnValue:
    desktop, form = permissions.get_desktop(actor(), desktop_id), Form()
    try:
        longest = snapshot.rule_of(desktop).max_time
    except Refused as refused:
        flash(str(refused), "danger")
        return redirect(url_for("desktops.show", desktop_id=desktop_id), 303)
    minutes = min(max(1, request.values.get("minutes", DEFAULT_MINUTES, int)), longest)
    card_id = request.values.get("card", type=int)
    if form.validate_on_submit():
        with form.showing_errors(lambda no: to_book(desktop_id, no.times)):
            if card_id is None:
                booking = new_booking.start_now(actor(), desktop_id, minutes)
            else:
                booking = card_choice.launch(
                    actor(), desktop_id, minutes, card_id, _quota_mib(card_id)
                )
            flash(
                _(
                    "Starting with %(profile)s on %(card)s.",
                    profile=booking.resource.profile,
                    card=booking.seats[0].card.label,
                ),
                "success",
            )
            page = "console" if consoles.may_open(actor(), desktop) else "show"
            return redirect(url_for(f"desktops.{page}", desktop_id=desktop_id), 303)
    offered = card_choice.dialog(actor(), desktop_id, minutes)
    page = render_template(
        "desktops/launch.html",
        form=form,
        offered=offered,
        minutes=minutes,
        longest=longest,
        card_id=card_id,
        explain=card_choice.explain,
        known=card_choice.visible_booking_ids(actor(), offered),
    )
    return page, form.status


def _quota_mib(card_id: int) -> int | None:
    """Returns the VRAM quota that was typed for a card, converted from GiB to MiB."""
    typed = request.form.get(f"quota-{card_id}", "").strip()
    try:
        return math.ceil(float(typed) * 1024) if typed else None
    except (ValueError, OverflowError):
        raise Invalid({"quota": _("The quota must be a number of GiB.")}) from None
