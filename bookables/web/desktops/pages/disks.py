"""The page for a desktop's restore points, downloads and discs."""

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from bookables.core.i18n import _
from bookables.models.desktops import Desktop
from bookables.services.base import permissions
from bookables.services.desktops import (
    consoles,
    desktop_status,
    disk_downloads,
    installing,
    restore_points,
)
from bookables.services.storage import disk_operations, isos, purging
from bookables.web.base.forms import flashing_errors, go_back
from bookables.web.base.security import actor
from bookables.web.desktops.forms import DiscsForm, RestorePointForm

blueprint = Blueprint("disks", __name__, url_prefix="/desktops/<id:desktop_id>")
blueprint.add_app_template_global(restore_points.can_keep_present_disk)
blueprint.add_app_template_global(restore_points.point_to_replace)
blueprint.add_app_template_global(installing.may_change_discs)


def _back(desktop_id: int) -> ResponseReturnValue:
    return redirect(url_for(".show", desktop_id=desktop_id), 303)


@blueprint.route("/disks", methods=["GET", "POST"])
def show(desktop_id: int) -> ResponseReturnValue:
    desktop, form = permissions.get_desktop(actor(), desktop_id), RestorePointForm()
    if form.validate_on_submit():
        with form.showing_errors():
            restore_points.save(actor(), desktop_id, form["name"].data)
            return _back(desktop_id)
    operations = disk_operations.history(desktop)
    page = render_template(
        "desktops/disks.html",
        status=desktop_status.status_of(desktop),
        form=form,
        points=purging.points_of(desktop),
        most_points=restore_points.MOST_POINTS,
        downloads={each.name: each for each in purging.downloads_of(desktop)},
        may_download=consoles.may_open(actor(), desktop),
        latest=operations[0] if operations else None,
        activity=disk_operations.activity,
        error_of=disk_operations.translate_error,
        point_name=disk_operations.point_name,
    )
    return page, form.status


@blueprint.post("/restore-points/<id:point_id>/restore")
def restore(desktop_id: int, point_id: int) -> ResponseReturnValue:
    with flashing_errors():
        restore_points.restore(actor(), desktop_id, point_id)
    return _back(desktop_id)


@blueprint.post("/restore-points/<id:point_id>/delete")
def delete_point(desktop_id: int, point_id: int) -> ResponseReturnValue:
    with flashing_errors():
        restore_points.delete(actor(), desktop_id, point_id)
        flash(_("Deleted the restore point."), "success")
    return _back(desktop_id)


@blueprint.post("/downloads/<any(system, data):disk>")
def prepare_download(desktop_id: int, disk: str) -> ResponseReturnValue:
    with flashing_errors():
        disk_downloads.prepare(actor(), desktop_id, disk)
    return _back(desktop_id)


@blueprint.post("/disks/stop")
def stop(desktop_id: int) -> ResponseReturnValue:
    with flashing_errors():
        disk_operations.cancel(actor(), desktop_id)
    return go_back(url_for(".show", desktop_id=desktop_id))


@blueprint.route("/discs", methods=["GET", "POST"])
def discs(desktop_id: int) -> ResponseReturnValue:
    desktop = permissions.get_desktop(actor(), desktop_id)
    form = _discs_form(desktop)
    if form.validate_on_submit():
        with form.showing_errors():
            had_drives = bool(desktop.disc_ids) or desktop.power.is_off
            first = form.boot_from_disc.data
            installing.set_discs(actor(), desktop_id, form.disc_ids(), boot_from_disc=first)
            flash(
                _("Saved.") if had_drives else _("It gets the drives at its next start."), "success"
            )
            return redirect(request.path, 303)
    return render_template("desktops/discs.html", desktop=desktop, form=form), form.status


def _discs_form(desktop: Desktop) -> DiscsForm:
    chosen = {key: iso or 0 for key, iso in zip(installing.DRIVES, desktop.disc_ids, strict=False)}
    form = DiscsForm(boot_from_disc=desktop.boot_from_disc, **chosen)
    form.offer(isos.all_isos(actor()))
    return form
