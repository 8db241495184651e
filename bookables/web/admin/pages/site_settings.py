"""The admins' page for the site's general settings."""

from flask import Blueprint, flash, redirect, render_template, request
from flask.typing import ResponseReturnValue
from wtforms import BooleanField, IntegerField, SelectChoice, SelectField

from bookables.services.admin.site_settings import change_settings
from bookables.services.base import permissions, site
from bookables.web.base.forms import REQUIRED, Form, NumberField, TextField
from bookables.web.base.reviews import save_after_review
from bookables.web.base.security import actor

blueprint = Blueprint("site_settings", __name__, url_prefix="/admin/settings")


class SettingsForm(Form):
    timezone = SelectField("Time zone", description="For people who have not chosen their own.")
    grace_seconds = NumberField(
        "Shutdown grace",
        [REQUIRED],
        description="How long before a booking's end its guest is asked to shut down.",
    )
    protected_minutes = NumberField(
        "Protected time",
        [REQUIRED],
        description="A booking that starts this soon is not displaced by a higher priority.",
    )
    changeover_minutes = NumberField(
        "Changeover gap",
        [REQUIRED],
        description="Kept free when a card goes into or out of MIG or passthrough.",
    )
    host_reserve_mib = NumberField(
        "Host reserve", [REQUIRED], description="Memory on each node that is never booked."
    )
    fatal_xids = TextField("Fatal Xids", description="One of these cordons the card's whole node.")
    application_xids = TextField(
        "Applications' Xids", description="These never cordon, even if they are listed as fatal."
    )
    sample_days = NumberField(
        "Keep readings of use", [REQUIRED], description="Older ones are deleted."
    )
    keep_deleted_days = IntegerField(
        "Keep deleted desktops",
        description="They can be brought back for this long, and a reset can be undone. With 0, "
        "disks are erased at once.",
    )
    allow_short_notice = BooleanField(
        "Allow short notice",
        description="Lets a rule's forbid time be under 30 minutes, or shorter than its max time.",
    )


@blueprint.route("", methods=["GET", "POST"])
def edit() -> ResponseReturnValue:
    permissions.require_admin(actor())
    form = SettingsForm(obj=site.get_site())
    form.timezone.choices = [SelectChoice(name) for name in sorted(site.zone_names())]
    if form.is_ready_to_save():
        with form.showing_errors():
            values = {name: value for name, value in form.data.items() if name != "csrf_token"}
            save_after_review(
                lambda: change_settings(actor(), values), "Save these settings?", "Save settings"
            )
            flash("Saved the settings.", "success")
            return redirect(request.path, 303)
    return render_template("admin/site_settings.html", form=form), form.status
