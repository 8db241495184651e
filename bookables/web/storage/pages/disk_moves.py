"""The admins' page that moves a node's desktops to another node or pool."""

from flask import Blueprint, flash, redirect, render_template, request
from flask.typing import ResponseReturnValue
from wtforms import SelectChoice, SelectField, SelectMultipleField

from bookables.core.i18n import _, lazy_gettext, ngettext
from bookables.services.changes.site_changes import NO_EFFECT
from bookables.services.desktops import desktop_status
from bookables.services.hardware import catalog
from bookables.services.resources import disk_moves
from bookables.services.storage import disk_operations, images
from bookables.services.storage.storage_pools import DiskLocation
from bookables.web.base.forms import Form
from bookables.web.base.guards import admins_only
from bookables.web.base.reviews import require_confirmation
from bookables.web.base.security import actor
from bookables.web.storage.forms import node_and_pool, place_value

blueprint = Blueprint("disk_moves", __name__, url_prefix="/admin/storage")
blueprint.before_request(admins_only)
blueprint.add_app_template_global(disk_moves.count_local, "count_local_desktops")


class MoveForm(Form):
    # A desktop may have left the node since the page was drawn, which the service then explains.
    desktops = SelectMultipleField(lazy_gettext("Desktops"), coerce=int, validate_choice=False)
    place = SelectField(lazy_gettext("Move to"))


@blueprint.route("/nodes/<id:node_id>/move", methods=["GET", "POST"])
def move(node_id: int) -> ResponseReturnValue:
    node, only = catalog.get_node(actor(), node_id), request.args.get("desktop", type=int)
    statuses = desktop_status.statuses(disk_moves.listed_for(node, only))
    obstacles = {s.desktop.id: disk_moves.obstacle(s.desktop) for s in statuses}
    staying = [s.desktop for s in statuses if only or s.desktop.node is node]
    form = MoveForm(desktops=[d.id for d in staying if not obstacles[d.id]])
    form.place.choices = [
        SelectChoice(place_value(place), place.label)
        for place in disk_moves.destinations()
        if not all(place.same_as(DiskLocation.of(desktop)) for desktop in staying)
    ]
    if form.is_ready_to_save():
        with form.showing_errors():
            ids, target = (
                form.desktops.data or [],
                images.find_location(*node_and_pool(form.place.data)),
            )
            preview = disk_moves.preview(actor(), ids, target)
            if preview.fingerprint != NO_EFFECT:
                question = ngettext(
                    "Move %(num)s desktop to %(place)s?",
                    "Move %(num)s desktops to %(place)s?",
                    len(ids),
                    place=target.label,
                )
                require_confirmation(preview, question, _("Move"))
            disk_moves.begin(actor(), ids, target)
            message = ngettext(
                "Moving %(num)s desktop. Each keeps its old disks until the copy is checked.",
                "Moving %(num)s desktops. Each keeps its old disks until the copy is checked.",
                len(ids),
            )
            flash(message, "success")
            return redirect(request.full_path.rstrip("?"), 303)
    page = render_template(
        "storage/move.html",
        node=node,
        form=form,
        statuses=statuses,
        obstacles=obstacles,
        error_of=disk_operations.translate_error,
        place_of=DiskLocation.of,
        latest=disk_operations.latest_moves([status.desktop.id for status in statuses]),
    )
    return page, form.status
