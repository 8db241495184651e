"""Admins' pages for changing fleets, and for admitting and draining their nodes."""

import shlex

from flask import flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from bookables.core.i18n import _
from bookables.errors import Invalid
from bookables.models.fleets import Fleet, FleetKind, Purpose
from bookables.services.people.share_lists import ShareNames
from bookables.services.resources import clusters, fleets, join_tokens
from bookables.web.base import shared_blueprints
from bookables.web.base.forms import flashing_errors
from bookables.web.base.reviews import run_after_review, save_after_review
from bookables.web.base.security import actor
from bookables.web.resources.fleets_tab import fleet_url
from bookables.web.resources.forms import KINDS, FleetForm, NewFleetForm

blueprint = shared_blueprints.CAPACITY_PAGES


@blueprint.route("/admin/capacity/fleets/new", methods=["GET", "POST"])
def create() -> ResponseReturnValue:
    start = {"capabilities": list(Purpose), "share": ShareNames(everyone=True)}
    form = NewFleetForm(data=start if request.method == "GET" else None)
    if form.is_ready_to_save():
        with form.showing_errors():
            kind = FleetKind(form.kind.data)
            fleet = save_after_review(
                lambda: fleets.create(actor(), kind, form.to_change(kind)),
                _("Create this fleet?"),
                _("Create fleet"),
            )
            flash(_("Created %(fleet)s.", fleet=fleet.name), "success")
            return redirect(fleet_url(fleet.id), 303)
    return _form_page(form, None)


@blueprint.route("/admin/capacity/fleets/<id:fleet_id>", methods=["GET", "POST"])
def edit(fleet_id: int) -> ResponseReturnValue:
    fleet = fleets.get_fleet(actor(), fleet_id)
    stored = {"obj": fleet, "share": fleets.visibility_of(fleet)}
    form = FleetForm(**stored if request.method == "GET" else {})
    if form.is_ready_to_save():
        with form.showing_errors():
            wanted = form.to_change(fleet.kind)
            question = _("Change the fleet %(fleet)s?", fleet=fleet.name)
            save_after_review(
                lambda: fleets.change(actor(), fleet_id, wanted), question, _("Save fleet")
            )
            flash(_("Saved %(fleet)s.", fleet=fleet.name), "success")
            return redirect(fleet_url(fleet_id), 303)
    return _form_page(form, fleet)


def _form_page(form: FleetForm, fleet: Fleet | None) -> ResponseReturnValue:
    context = {"kinds": KINDS, "purposes": Purpose, "folder": clusters.config_folder()}
    return render_template(
        "resources/fleets/edit.html", form=form, fleet=fleet, **context
    ), form.status


@blueprint.post("/admin/capacity/fleets/<id:fleet_id>/delete")
def delete(fleet_id: int) -> ResponseReturnValue:
    with flashing_errors():
        fleets.delete(actor(), fleet_id)
        flash(_("Deleted the fleet."), "success")
        return redirect(url_for(".show", tab="fleets"), 303)
    return redirect(fleet_url(fleet_id), 303)


@blueprint.post("/admin/capacity/fleets/<id:fleet_id>/token")
def mint(fleet_id: int) -> ResponseReturnValue:
    """Makes a join token, and shows it once."""
    with flashing_errors():
        minted, fleet = (
            join_tokens.create_token(actor(), fleet_id),
            fleets.get_fleet(actor(), fleet_id),
        )
        words = ["bookables", "node", "join", request.url_root.rstrip("/"), "--fleet", fleet.name]
        context = {"minted": minted, "fleet": fleet, "command": shlex.join(words)}
        return render_template("resources/fleets/join_token.html", **context)
    return redirect(fleet_url(fleet_id), 303)


@blueprint.post("/admin/capacity/fleets/<id:fleet_id>/confirm")
def confirm(fleet_id: int) -> ResponseReturnValue:
    """Confirms the address at which workers reach a node that has joined."""
    name, address = request.form.get("node", ""), request.form.get("address", "").strip()
    with flashing_errors():
        try:
            join_tokens.confirm(actor(), fleet_id, name, address)
        except Invalid as invalid:
            if problem := invalid.fields.get("address"):
                fleet = fleets.get_fleet(actor(), fleet_id)
                context = {"name": name, "address": address, "problem": problem}
                return render_template(
                    "resources/fleets/confirm_address.html", fleet=fleet, **context
                ), 422
            raise
        flash(
            _("Confirmed. Once a worker has read %(name)s, open it to enable profiles.", name=name),
            "success",
        )
    return redirect(fleet_url(fleet_id), 303)


@blueprint.post("/admin/capacity/fleets/<id:fleet_id>/revoke")
def revoke(fleet_id: int) -> ResponseReturnValue:
    with flashing_errors():
        join_tokens.revoke(actor(), fleet_id, name := request.form.get("node", ""))
        flash(_("Revoked the credential of %(name)s.", name=name), "success")
    return redirect(fleet_url(fleet_id), 303)


@blueprint.post("/admin/capacity/fleets/<id:fleet_id>/drain")
def drain(fleet_id: int) -> ResponseReturnValue:
    name, drained = request.form.get("node", ""), "undo" not in request.form
    return run_after_review(
        lambda: fleets.set_drained(actor(), fleet_id, name, drained),
        _("Drain %(name)s?", name=name),
        _("Drain node"),
        _("%(name)s takes no new work.", name=name)
        if drained
        else _("%(name)s takes work again.", name=name),
        fleet_url(fleet_id),
    )
