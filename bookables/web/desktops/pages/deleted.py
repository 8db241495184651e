"""The page of deleted desktops, which can be brought back or purged."""

from flask import Blueprint, flash, redirect, url_for
from flask.typing import ResponseReturnValue

from bookables.core.i18n import _, pgettext
from bookables.services.desktops import deleted_desktops
from bookables.web.base.forms import flashing_errors
from bookables.web.base.security import actor
from bookables.web.base.tables import Column, Table

blueprint = Blueprint("deleted", __name__, url_prefix="/desktops/deleted")
blueprint.add_app_template_global(deleted_desktops.any_visible, "has_deleted_desktops")


@blueprint.get("")
def index() -> ResponseReturnValue:
    columns = [
        Column("name", _("Desktop"), lambda d: d.name),
        Column("owner", _("Owner"), lambda d: d.owner.display_name),
        Column("template", _("Template"), lambda d: d.template.name),
        Column("deleted", pgettext("time", "Deleted"), lambda d: d.deleted_at, style="moment"),
        Column("until", _("Kept until"), lambda d: d.kept_until, style="moment"),
    ]
    found = list(deleted_desktops.visible(actor()))
    if all(desktop.owner_id == actor().id for desktop in found):
        del columns[1]
    return Table("deleted-desktops", found, columns, "-deleted").respond("desktops/deleted.html")


@blueprint.post("/<id:desktop_id>/bring-back")
def bring_back(desktop_id: int) -> ResponseReturnValue:
    with flashing_errors():
        desktop = deleted_desktops.bring_back(actor(), desktop_id)
        flash(_("Brought back %(desktop)s, without its bookings.", desktop=desktop.name), "success")
        if desktop.owner_id == actor().id:
            return redirect(url_for("desktops.show", desktop_id=desktop_id), 303)
    return redirect(url_for(".index"), 303)


@blueprint.post("/<id:desktop_id>/purge")
def purge(desktop_id: int) -> ResponseReturnValue:
    deleted_desktops.purge(actor(), desktop_id)
    flash(_("Its disks are being erased."), "success")
    return redirect(url_for(".index"), 303)
