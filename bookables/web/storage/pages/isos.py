"""Pages for ISOs, and for installing a template's system from one."""

import json
from collections.abc import Callable

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from wtforms import SelectChoice, SelectField

from bookables.core.i18n import _, lazy_gettext
from bookables.errors import Conflict, Invalid
from bookables.models.isos import Iso
from bookables.models.templates import GuestSystem
from bookables.services.base import permissions
from bookables.services.desktops import desktop_power, desktop_sizes, desktops, installing
from bookables.services.hardware import catalog
from bookables.services.storage import images, isos, storage_pools, templates
from bookables.services.storage.storage_pools import DiskLocation
from bookables.web.base.forms import Form, flashing_errors, message_of
from bookables.web.base.security import actor
from bookables.web.desktops.forms import InstallForm
from bookables.web.storage.body_limits import allow_large_body
from bookables.web.storage.forms import node_and_pool, volume_choices
from bookables.web.storage.pages.templates import LARGEST_PART

blueprint = Blueprint("isos", __name__)

USUAL_DISK_GIB = {GuestSystem.WINDOWS: 80}


class AdoptIsoForm(Form):
    volume = SelectField(
        lazy_gettext("File"),
        description=lazy_gettext("It stays where it is, and is never written to."),
    )


allow_large_body(blueprint, "receive", LARGEST_PART, "application/octet-stream")


@blueprint.route("/isos", methods=["GET", "POST"])
def index() -> ResponseReturnValue:
    found, form, is_admin = isos.all_isos(actor()), AdoptIsoForm(), actor().is_admin
    volumes = volume_choices(storage_pools.all_pools(actor())) if is_admin else []
    form.volume.choices = [each for each in volumes if each.value.lower().endswith('.iso"]')]
    if form.validate_on_submit():
        with form.showing_errors():
            isos.adopt(actor(), *json.loads(form.volume.data))
            return redirect(request.path, 303)
    page = render_template(
        "storage/isos/index.html",
        isos=found,
        form=form,
        places=images.all_locations() if is_admin else [],
        place_of=DiskLocation.of,
        received=isos.received,
    )
    return page, form.status


def _upload_progress(work: Callable[[], Iso]) -> ResponseReturnValue:
    """Runs one step of an upload, and tells js/upload.js where and from which byte to go on."""
    try:
        iso = work()
    except (Conflict, Invalid) as error:
        return {"error": message_of(error)}, 422
    return {"address": url_for(".receive", iso_id=iso.id), "received": isos.received(iso)}


@blueprint.post("/isos/uploads")
def begin_upload() -> ResponseReturnValue:
    form = request.form
    about = (form.get("name", ""), form.get("size", 0, int), *node_and_pool(form.get("place", "")))
    return _upload_progress(lambda: isos.begin_upload(actor(), *about))


@blueprint.put("/isos/<id:iso_id>/image")
def receive(iso_id: int) -> ResponseReturnValue:
    offset = request.args.get("offset", -1, int)
    return _upload_progress(lambda: isos.receive(actor(), iso_id, offset, request.stream))


@blueprint.post("/isos/<id:iso_id>/delete")
def delete(iso_id: int) -> ResponseReturnValue:
    with flashing_errors():
        isos.delete(actor(), iso_id)
        flash(_("Deleted the ISO."), "success")
    return redirect(url_for(".index"), 303)


@blueprint.route("/templates/<id:template_id>/install", methods=["GET", "POST"])
def install(template_id: int) -> ResponseReturnValue:
    permissions.require_admin(actor())
    template = templates.get_managed(actor(), template_id)
    disk_gib = template.disk_gib or USUAL_DISK_GIB.get(template.system, 20)
    name = _("%(template)s builder", template=template.name[:50].replace("/", "-"))
    form = InstallForm(name=name, disk_gib=disk_gib)
    form.offer(isos.all_isos(actor()))
    suitable = (
        o.resource for o in catalog.offers() if not templates.gpu_problem(template, o.resource)
    )
    form.profile.choices = [SelectChoice(each.profile, each.name) for each in suitable]
    if form.validate_on_submit():
        with form.showing_errors():
            resource = desktop_sizes.open_resource(actor(), form.profile.data)
            draft = desktops.DesktopDraft(
                form["name"].data, actor(), resource, template, disk_gib=form.disk_gib.data or 0
            )
            desktop = installing.create_blank(actor(), draft, form.disc_ids())
            with flashing_errors():
                desktop_power.power_on(actor(), desktop.id)
            return redirect(url_for("desktops.console", desktop_id=desktop.id), 303)
    return render_template("storage/isos/install.html", form=form, template=template), form.status
