"""Pages for templates, and for uploading, adopting and saving their images."""

import json
from collections.abc import Callable

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from wtforms import SelectChoice

from bookables.core.i18n import _, format_number, pgettext
from bookables.errors import Conflict, Invalid
from bookables.models.templates import (
    VIRTUAL_HARDWARE,
    GuestSystem,
    ImageState,
    Template,
    TemplateVersion,
)
from bookables.services.base import permissions
from bookables.services.desktops import template_saving
from bookables.services.hardware import catalog
from bookables.services.people import share_lists
from bookables.services.storage import (
    image_copies,
    images,
    stalled_uploads,
    storage_pools,
    templates,
)
from bookables.services.storage.storage_pools import DiskLocation
from bookables.web.base.formatting import zone_of_shown_time
from bookables.web.base.forms import flashing_errors, message_of
from bookables.web.base.security import actor
from bookables.web.base.tables import Column, Table
from bookables.web.people.share_picker import shared_with
from bookables.web.storage.body_limits import allow_large_body
from bookables.web.storage.forms import (
    DISK_BUSES,
    FIRMWARES,
    NETWORK_MODELS,
    SHORT_SYSTEMS,
    SYSTEMS,
    AdoptImageForm,
    SaveForm,
    TemplateForm,
    node_and_pool,
    place_value,
    volume_choices,
)

blueprint = Blueprint("templates", __name__)
blueprint.add_app_template_global(templates.share_choices_of, "share_choices_of")
blueprint.add_app_template_global(place_value)

LARGEST_PART = 64 * 2**20
# The "Save as" field has this value, instead of a template's id, for a new template.
NEW_TEMPLATE = 0


@blueprint.app_template_filter("size")
def format_size(size: int | None) -> str:
    if size is None:
        return pgettext("size", "unknown")
    unit = min(max((size.bit_length() - 1) // 10, 1), 4)
    return f"{format_number(size / 1024**unit, 1)} {'KMGT'[unit - 1]}iB"


allow_large_body(blueprint, "receive", LARGEST_PART, "application/octet-stream")


def _redirect_to_template(template_id: int) -> ResponseReturnValue:
    return redirect(url_for(".show", template_id=template_id), 303)


def _state_of(template: Template) -> str:
    is_uploading = template.state == ImageState.UPLOADING
    is_stalled = is_uploading and stalled_uploads.stalled_since(template.versions[0])
    return "interrupted" if is_stalled else template.state


@blueprint.get("/templates")
def index() -> ResponseReturnValue:
    templates.require_author(actor())
    found, counts = templates.visible(actor()), templates.desktop_counts()
    own = shared_with({t.id: t.share_list for t in found if templates.may_manage(actor(), t)})

    def link(template: Template) -> str | None:
        return url_for(".show", template_id=template.id) if template.id in own else None

    columns = [
        Column("name", _("Name"), lambda t: t.name, link=link),
        Column("state", _("State"), _state_of, style="state"),
        Column("version", _("Version"), lambda t: t.current.number if t.current else None),
        Column("system", _("System"), lambda t: str(SHORT_SYSTEMS[t.system])),
        Column("vcpus", _("vCPUs"), lambda t: t.vcpus),
        Column("memory", _("Memory"), lambda t: t.memory_mib, style="memory"),
        Column("desktops", _("Desktops"), lambda t: counts.get(t.id, 0)),
        Column(
            "share",
            _("Shared with"),
            lambda t: own.get(t.id, [pgettext("shared with", "You")]),
            style="list",
        ),
    ]
    return Table("templates", found, columns, "name").respond("storage/templates/index.html")


@blueprint.route("/templates/new", methods=["GET", "POST"])
@blueprint.route("/templates/<id:template_id>/edit", methods=["GET", "POST"])
def edit(template_id: int | None = None) -> ResponseReturnValue:
    if template_id is None:
        permissions.require_admin(actor())
        template, form = None, TemplateForm(**templates.DEFAULTS, network="default")
    else:
        template = templates.get_managed(actor(), template_id)
        form = TemplateForm(obj=template, share=share_lists.names_of(template.share_list.shares))
    tiny = template is not None and template.system is GuestSystem.TINY
    form.system.choices = [
        SelectChoice(*s) for s in SYSTEMS.items() if s[0] is not GuestSystem.TINY
    ]
    profiles = [offer.resource.profile for offer in catalog.offers()]
    profiles += template.profiles if template else []
    form.profiles.choices = [SelectChoice(profile) for profile in dict.fromkeys(profiles)]
    # Only admins choose the virtual hardware, and the tiny guest's system and firmware are fixed.
    for key in (
        templates.HARDWARE_SETTINGS
        if not actor().is_admin
        else ("system", *VIRTUAL_HARDWARE) * tiny
    ):
        del form[key]
    if form.validate_on_submit():
        with form.showing_errors():
            if template_id is None:
                template = templates.create(actor(), form.settings(), form.share.data)
            else:
                template = templates.change(actor(), template_id, form.settings(), form.share.data)
            flash(_("Saved %(name)s.", name=template.name), "success")
            return _redirect_to_template(template.id)
    return render_template("storage/templates/edit.html", form=form, template=template), form.status


@blueprint.get("/templates/<id:template_id>")
def show(template_id: int) -> str:
    template = templates.get_managed(actor(), template_id)
    return render_template(
        "storage/templates/show.html",
        template=template,
        share=share_lists.names_of(template.share_list.shares).words(zone_of_shown_time()),
        places=images.all_locations() if actor().is_admin else [],
        words=SYSTEMS | FIRMWARES | DISK_BUSES | NETWORK_MODELS,
        needed=[version for version in template.versions if image_copies.is_needed(version)],
        place_of=DiskLocation.of,
        received=images.received,
        stalled_since=stalled_uploads.stalled_since,
        desktops_on=image_copies.desktops_on,
        lacking=images.nodes_lacking,
        can_retry=lambda version: image_copies.staged_file(version).exists(),
    )


def _upload_progress(work: Callable[[], TemplateVersion]) -> ResponseReturnValue:
    """Runs one step of an upload, and tells js/upload.js where and from which byte to go on."""
    try:
        version = work()
    except (Conflict, Invalid) as error:
        return {"error": message_of(error)}, 422
    address = url_for(".receive", template_id=version.template_id, number=version.number)
    return {"address": address, "received": images.received(version)}


@blueprint.post("/templates/<id:template_id>/uploads")
def begin_upload(template_id: int) -> ResponseReturnValue:
    form = request.form
    node, pool = node_and_pool(form.get("place", ""))
    about = (form.get("name", ""), form.get("size", 0, int), node, pool, form.get("note", ""))
    return _upload_progress(lambda: images.begin_upload(actor(), template_id, *about))


@blueprint.put("/templates/<id:template_id>/versions/<id:number>/image")
def receive(template_id: int, number: int) -> ResponseReturnValue:
    offset = request.args.get("offset", -1, int)
    return _upload_progress(
        lambda: images.receive(actor(), template_id, number, offset, request.stream)
    )


@blueprint.route("/templates/<id:template_id>/adopt", methods=["GET", "POST"])
def adopt(template_id: int) -> ResponseReturnValue:
    pools, template = storage_pools.all_pools(actor()), templates.get_managed(actor(), template_id)
    form = AdoptImageForm()
    form.volume.choices = volume_choices(pools)
    if form.validate_on_submit():
        with form.showing_errors():
            node, pool, volume = json.loads(form.volume.data)
            images.adopt(actor(), template_id, node, pool, volume, form.note.data or "")
            return _redirect_to_template(template_id)
    return render_template(
        "storage/templates/adopt.html", form=form, template=template
    ), form.status


@blueprint.post("/templates/<id:template_id>/versions/<id:number>/copies")
def distribute(template_id: int, number: int) -> ResponseReturnValue:
    with flashing_errors():
        images.distribute(actor(), template_id, number)
    return _redirect_to_template(template_id)


@blueprint.post("/templates/<id:template_id>/versions/<id:number>/delete")
def delete_version(template_id: int, number: int) -> ResponseReturnValue:
    with flashing_errors():
        images.delete_version(actor(), template_id, number)
        flash(_("Deleted version %(number)s.", number=number), "success")
    return _redirect_to_template(template_id)


@blueprint.post("/templates/<id:template_id>/delete")
def delete(template_id: int) -> ResponseReturnValue:
    with flashing_errors():
        templates.delete(actor(), template_id)
        flash(_("Deleted the template."), "success")
        return redirect(url_for(".index"), 303)
    return _redirect_to_template(template_id)


@blueprint.route("/desktops/<id:desktop_id>/template", methods=["GET", "POST"])
def save_desktop(desktop_id: int) -> ResponseReturnValue:
    desktop = template_saving.get_savable(actor(), desktop_id)
    can_clean, own = template_saving.can_be_cleaned(desktop), desktop.template
    # A desktop that was made to install a template's system is saved to that template.
    is_for_own = own and desktop.is_standalone and templates.may_manage(actor(), own)
    form = SaveForm(template=desktop.template_id if is_for_own else NEW_TEMPLATE)
    form.template.choices = [SelectChoice(str(NEW_TEMPLATE), _("A new template"))] + [
        SelectChoice(
            str(template.id), _("The next version of %(template)s", template=template.name)
        )
        for template in templates.visible(actor())
        if templates.may_manage(actor(), template)
        and template_saving.takes_disk_of(template, desktop)
    ]
    if form.validate_on_submit():
        with form.showing_errors():
            note, clean = form.note.data or "", not form.as_it_is.data
            if clean and not can_clean:
                raise Invalid(
                    {"as_it_is": _("This system cannot be cleaned, so confirm this first.")}
                )
            if form.template.data == NEW_TEMPLATE:
                values = {key: form[key].data or "" for key in ("name", "description")}
                saved = template_saving.save_as_template(
                    actor(), desktop_id, values, form.share.data, note, clean
                )
            else:
                saved = template_saving.save_as_version(
                    actor(), desktop_id, form.template.data, note, clean
                )
            return _redirect_to_template(saved.template_id)
    page = render_template(
        "storage/templates/save.html", form=form, desktop=desktop, can_clean=can_clean
    )
    return page, form.status
