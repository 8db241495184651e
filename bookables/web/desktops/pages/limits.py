"""Admins' pages for each category's limits on a person's desktops."""

from flask import flash, redirect, render_template, url_for
from flask.typing import ResponseReturnValue

from bookables.core.i18n import _, lazy_gettext
from bookables.services.desktops import desktop_limits
from bookables.web.base import shared_blueprints
from bookables.web.base.forms import Form, optional_number
from bookables.web.base.security import actor
from bookables.web.base.tables import Column, Table

blueprint = shared_blueprints.STORAGE_PAGES


class LimitsForm(Form):
    max_desktops = optional_number(
        lazy_gettext("Desktops"),
        lazy_gettext("Empty allows %(most)s.", most=desktop_limits.MOST_DESKTOPS),
    )
    max_memory_gib = optional_number(
        lazy_gettext("Memory"), lazy_gettext("Of all their desktops. Empty for no limit.")
    )
    max_disk_gib = optional_number(
        lazy_gettext("Disk"), lazy_gettext("System and data disks. Empty for no limit.")
    )


@blueprint.get("/limits")
def limits() -> ResponseReturnValue:
    columns = [
        Column(
            "name",
            _("Category"),
            lambda c: c.name,
            link=lambda c: url_for(".edit_limits", category_id=c.id),
        ),
        Column("desktops", _("Desktops"), desktop_limits.most_desktops),
        Column("memory", _("Memory (GiB)"), lambda c: c.max_memory_gib),
        Column("disk", _("Disk (GiB)"), lambda c: c.max_disk_gib),
    ]
    table = Table("desktop-limits", desktop_limits.categories(actor()), columns, "name")
    return table.respond("desktops/limits.html")


@blueprint.route("/limits/<id:category_id>", methods=["GET", "POST"])
def edit_limits(category_id: int) -> ResponseReturnValue:
    category = desktop_limits.get_category(actor(), category_id)
    form = LimitsForm(obj=category)
    if form.validate_on_submit():
        with form.showing_errors():
            desktop_limits.set_limits(
                actor(), category_id, {k: form[k].data for k in desktop_limits.LIMITS}
            )
            flash(_("Saved the limits of %(category)s.", category=category.name), "success")
            return redirect(url_for(".limits"), 303)
    return render_template("desktops/edit_limits.html", form=form, category=category), form.status
