"""The pages on which an admin exports a person's data, and erases the person."""

import json

from flask import Blueprint, Response, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from bookables import costly_requests
from bookables.core.i18n import _, lazy_gettext
from bookables.errors import Invalid
from bookables.services.admin.leavers import erasing, export
from bookables.services.people import users
from bookables.web.base.forms import REQUIRED, Form, TextField, flashing_errors
from bookables.web.base.guards import admins_only
from bookables.web.base.security import actor

blueprint = Blueprint("leavers", __name__, url_prefix="/admin/people/<id:user_id>")
blueprint.before_request(admins_only)


class EraseForm(Form):
    confirmation = TextField(lazy_gettext("To confirm, type their username"), [REQUIRED])


@blueprint.get("/personal-data")
def download(user_id: int) -> Response:
    costly_requests.admit()
    body = json.dumps(export.export(actor(), user_id), ensure_ascii=False, indent=2)
    disposition = {"Content-Disposition": f'attachment; filename="person-{user_id}.json"'}
    return Response(body, 200, disposition, "application/json")


@blueprint.route("/erase", methods=["GET", "POST"])
def erase(user_id: int) -> ResponseReturnValue:
    user, form = users.get_visible(actor(), user_id), EraseForm()
    if form.validate_on_submit():
        with form.showing_errors():
            if users.normalize_username(form.confirmation.data or "") != user.username:
                raise Invalid({"confirmation": _("That is not their username.")})
            erasing.erase(actor(), user_id, expected=request.form.get("reviewed", ""))
            flash(_("The person is erased. Their disks are being erased on the nodes."), "success")
            return redirect(url_for("people.index"), 303)
    with flashing_errors():
        change = erasing.preview(actor(), user_id)
        return render_template(
            "people/erase.html", form=form, user=user, change=change
        ), form.status
    return redirect(url_for("people.edit", user_id=user_id), 303)
