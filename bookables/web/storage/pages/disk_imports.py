"""The admins' pages that adopt many existing disks from a list of their owners."""

from dataclasses import asdict
from typing import Any

from flask import Blueprint, flash, redirect, request, url_for
from flask.typing import ResponseReturnValue
from flask_wtf.file import FileField, FileRequired
from wtforms import SelectChoice, SelectField

from bookables.core.i18n import _, lazy_gettext, ngettext
from bookables.models.templates import GuestSystem
from bookables.services.base import uploads
from bookables.services.desktops import disk_imports
from bookables.services.hardware import catalog
from bookables.services.storage import disk_operations, images, templates
from bookables.web.base.forms import Form, flashing_errors
from bookables.web.base.guards import admins_only
from bookables.web.base.security import actor
from bookables.web.base.tables import Column, Table
from bookables.web.storage.forms import node_and_pool, place_value

blueprint = Blueprint("disk_imports", __name__, url_prefix="/admin/storage/adopt")
blueprint.before_request(admins_only)

UPLOAD_PURPOSE = "disks"


class ImportForm(Form):
    file = FileField(
        lazy_gettext("List of owners"),
        [FileRequired(lazy_gettext("Choose a file."))],
        description=lazy_gettext(
            "CSV or xlsx, with the columns owner and disk. Name and profile are optional."
        ),
    )
    place = SelectField(lazy_gettext("Pool that holds the disks"))
    template = SelectField(
        lazy_gettext("Template"),
        description=lazy_gettext("It gives their firmware, size and network."),
    )
    profile = SelectField(lazy_gettext("Usual GPU"))

    def options(self) -> disk_imports.Options:
        node, pool = node_and_pool(self.place.data)
        return disk_imports.Options(pool, self.template.data, self.profile.data, node)


@blueprint.route("", methods=["GET", "POST"])
def upload() -> ResponseReturnValue:
    form, declared = ImportForm(), (place for place in images.all_locations() if place.pool)
    form.place.choices = [SelectChoice(place_value(place), place.label) for place in declared]
    usable = (t for t in templates.visible(actor()) if t.system is not GuestSystem.TINY)
    form.template.choices = [SelectChoice(template.name) for template in usable]
    form.profile.choices = [
        SelectChoice(o.resource.profile, o.resource.name) for o in catalog.offers()
    ]
    if form.validate_on_submit():
        with form.showing_errors():
            data, name, options = (
                uploads.read(form.file.data),
                form.file.data.filename,
                form.options(),
            )
            disk_imports.import_disks(actor(), data, options, dry_run=True)
            kept = uploads.keep(actor(), UPLOAD_PURPOSE, name, data, asdict(options))
            return redirect(url_for(".preview", upload_id=kept), 303)
    columns = [
        Column("disk", _("Disk"), lambda each: each.name),
        Column("desktop", _("Desktop"), lambda each: each.desktop.name),
        Column("owner", _("Owner"), lambda each: each.desktop.owner.username),
        Column(
            "state",
            _("State"),
            lambda each: "preparing" if each.state == "running" else each.state,
            style="state",
        ),
        Column("begun", _("Begun"), lambda each: each.created_at, style="moment"),
        Column("error", _("Problem"), disk_operations.translate_error),
    ]
    table = Table("adopted-disks", list(disk_operations.latest_imports()), columns, "-begun")
    return table.respond("storage/adopt_disks.html", form.status, form=form)


@blueprint.route("/<id:upload_id>", methods=["GET", "POST"])
def preview(upload_id: int) -> ResponseReturnValue:
    kept, saving = uploads.get(actor(), UPLOAD_PURPOSE, upload_id), request.method == "POST"
    stored: dict[str, Any] = kept.options
    with flashing_errors():
        options = disk_imports.Options(**stored)
        report = disk_imports.import_disks(actor(), kept.data, options, dry_run=not saving)
        if saving:
            uploads.discard(upload_id)
            flash(
                ngettext("Copying %(num)s disk.", "Copying %(num)s disks.", report.new), "success"
            )
            return redirect(url_for(".upload"), 303)
        columns = [
            Column("line", _("Line"), lambda line: line.line),
            Column("owner", _("Owner"), lambda line: line.owner),
            Column("disk", _("Disk"), lambda line: line.disk),
            Column("outcome", _("Outcome"), lambda line: line.outcome, style="state"),
            Column("detail", _("Desktop, or problem"), lambda line: line.detail),
        ]
        table = Table("disks", report.lines, columns, "line")
        return table.respond("storage/adopt_disks_preview.html", upload=kept, report=report)
    return redirect(url_for(".upload"), 303)
