"""The admins' page for the site's general settings."""

from flask import Blueprint, flash, redirect, render_template, request
from flask.typing import ResponseReturnValue
from wtforms import BooleanField, IntegerField, SelectChoice, SelectField

from bookables.core.i18n import _, lazy_gettext
from bookables.services.admin.site_settings import change_settings
from bookables.services.base import permissions, site
from bookables.web.base.forms import REQUIRED, Form, NumberField, TextField
from bookables.web.base.reviews import save_after_review
from bookables.web.base.security import actor

blueprint = Blueprint("site_settings", __name__, url_prefix="/admin/settings")


class SettingsForm(Form):
    timezone = SelectField(
        lazy_gettext("Time zone"),
        description=lazy_gettext("For people who have not chosen their own."),
    )
    grace_seconds = NumberField(
        lazy_gettext("Shutdown grace"),
        [REQUIRED],
        description=lazy_gettext(
            "How long before a booking's end its guest is asked to shut down."
        ),
    )
    protected_minutes = NumberField(
        lazy_gettext("Protected time"),
        [REQUIRED],
        description=lazy_gettext(
            "A booking that starts this soon is not displaced by a higher priority."
        ),
    )
    changeover_minutes = NumberField(
        lazy_gettext("Changeover gap"),
        [REQUIRED],
        description=lazy_gettext("Kept free when a card goes into or out of MIG or passthrough."),
    )
    host_reserve_mib = NumberField(
        lazy_gettext("Host reserve"),
        [REQUIRED],
        description=lazy_gettext("Memory on each node that is never booked."),
    )
    fatal_xids = TextField(
        lazy_gettext("Fatal Xids"),
        description=lazy_gettext("One of these cordons the card's whole node."),
    )
    application_xids = TextField(
        lazy_gettext("Applications' Xids"),
        description=lazy_gettext("These never cordon, even if they are listed as fatal."),
    )
    sample_days = NumberField(
        lazy_gettext("Keep readings of use"),
        [REQUIRED],
        description=lazy_gettext("Older ones are deleted."),
    )
    keep_deleted_days = IntegerField(
        lazy_gettext("Keep deleted desktops"),
        description=lazy_gettext(
            "They can be brought back for this long, and a reset can be undone. With 0, "
            "disks are erased at once."
        ),
    )
    allow_short_notice = BooleanField(
        lazy_gettext("Allow short notice"),
        description=lazy_gettext(
            "Lets a rule's forbid time be under 30 minutes, or shorter than its max time."
        ),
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
                lambda: change_settings(actor(), values),
                _("Save these settings?"),
                _("Save settings"),
            )
            flash(_("Saved the settings."), "success")
            return redirect(request.path, 303)
    return render_template("admin/site_settings.html", form=form), form.status
