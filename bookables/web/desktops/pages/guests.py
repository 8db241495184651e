"""Pages for a desktop's guest: its reset, data disk, RDP file and its owner's SSH keys."""

from urllib.parse import urlsplit

from flask import Response, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from wtforms import TextAreaField

from bookables.core.guests import fingerprint, host_name
from bookables.core.i18n import _, lazy_gettext
from bookables.errors import Conflict
from bookables.models.desktops import Desktop
from bookables.services.base import permissions
from bookables.services.bookings import check_ins
from bookables.services.desktops import desktop_limits, guest_access, resets
from bookables.services.remote.jump_host import instructions
from bookables.services.storage import templates
from bookables.web.base import shared_blueprints
from bookables.web.base.forms import Form, NumberField, flashing_errors
from bookables.web.base.security import actor

blueprint = shared_blueprints.GUEST_PAGES
blueprint.add_app_template_global(guest_access.connection_info, "connection_info")
blueprint.add_app_template_global(desktop_limits.usage_of, "desktop_usage_of")
blueprint.add_app_template_global(desktop_limits.most_desktops, "most_desktops")
blueprint.add_app_template_global(templates.may_author, "may_author")
blueprint.add_app_template_global(instructions.is_offered, "has_jump_host")


class KeysForm(Form):
    keys = TextAreaField(
        lazy_gettext("Public keys"),
        description=lazy_gettext(
            "One a line, as in ~/.ssh/id_ed25519.pub. If you have none, ssh-keygen -t "
            "ed25519 makes one. Linux desktops get them at their next start."
        ),
    )


class DataDiskForm(Form):
    data_gib = NumberField(lazy_gettext("Size"), default=20)


@blueprint.app_template_global()
def jump_host_instructions(desktop: Desktop) -> instructions.Instructions | None:
    return instructions.for_desktop(actor(), desktop, urlsplit(request.host_url).hostname or "")


def rdp_response(desktop: Desktop, *, via_jump_host: bool) -> Response:
    """Returns a desktop's .rdp file. Downloading it counts as checking in."""
    headers = {"Content-Disposition": f'attachment; filename="{host_name(desktop.name)}.rdp"'}
    if not via_jump_host:
        text = guest_access.connection_info(actor(), desktop).rdp()
    elif jump_host := jump_host_instructions(desktop):
        text = jump_host.rdp()
    else:
        raise Conflict(_("This site has no jump host, or the desktop is not yours."))
    check_ins.claim(actor(), desktop.id)
    return Response(text, 200, headers, "application/x-rdp")


@blueprint.get("/desktops/<id:desktop_id>/desktop.rdp")
def rdp(desktop_id: int) -> Response:
    desktop = permissions.get_desktop(actor(), desktop_id)
    return rdp_response(desktop, via_jump_host=request.args.get("jump_host") == "true")


@blueprint.post("/desktops/<id:desktop_id>/reset")
def reset(desktop_id: int) -> ResponseReturnValue:
    with flashing_errors():
        desktop = resets.reset(actor(), desktop_id)
        flash(_("Resetting %(desktop)s.", desktop=desktop.name), "success")
    return redirect(url_for("desktops.show", desktop_id=desktop_id), 303)


@blueprint.route("/desktops/<id:desktop_id>/data-disk", methods=["GET", "POST"])
def data_disk(desktop_id: int) -> ResponseReturnValue:
    desktop, form = permissions.get_desktop(actor(), desktop_id), DataDiskForm()
    if form.validate_on_submit():
        with form.showing_errors():
            guest_access.add_data_disk(actor(), desktop_id, form.data_gib.data or 0)
            flash(_("The data disk is there from the desktop's next start."), "success")
            return redirect(url_for("desktops.show", desktop_id=desktop_id), 303)
    return render_template("desktops/data_disk.html", desktop=desktop, form=form), form.status


@blueprint.route("/account/ssh-keys", methods=["GET", "POST"])
def keys() -> ResponseReturnValue:
    saved = actor().ssh_keys or []
    form = KeysForm(keys="\n".join(saved))
    if form.validate_on_submit():
        with form.showing_errors():
            guest_access.set_keys(actor(), form["keys"].data or "")
            flash(_("Saved your keys."), "success")
            return redirect(request.path, 303)
    listed = [(fingerprint(key), " ".join(key.split()[2:])) for key in saved]
    return render_template("desktops/ssh_keys.html", form=form, listed=listed), form.status
