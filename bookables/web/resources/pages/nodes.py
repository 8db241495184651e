"""Admins' pages for giving a node another name, address or fleet, and for removing it."""

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from wtforms import SelectChoice, SelectField

from bookables.core.i18n import _, lazy_gettext
from bookables.services.hardware import catalog
from bookables.services.resources import fleets, node_changes, node_removal
from bookables.web.base.forms import REQUIRED, Form, TextField, flashing_errors
from bookables.web.base.guards import admins_only
from bookables.web.base.reviews import save_after_review
from bookables.web.base.security import actor

blueprint = Blueprint("nodes", __name__, url_prefix="/admin/hypervisors/<id:node_id>")
blueprint.before_request(admins_only)


class NodeChangeForm(Form):
    name = TextField(
        lazy_gettext("Name"),
        [REQUIRED],
        description=lazy_gettext("Rename it in your site file too."),
    )
    uri = TextField(
        lazy_gettext("libvirt URI"),
        [REQUIRED],
        description=lazy_gettext(
            "Where workers reach this same computer. For another one, add a node."
        ),
    )
    fleet = SelectField(lazy_gettext("Fleet"))


@blueprint.route("/edit", methods=["GET", "POST"])
def edit(node_id: int) -> ResponseReturnValue:
    node = catalog.get_node(actor(), node_id)
    form = NodeChangeForm(name=node.name, uri=node.uri, fleet=node.fleet.name)
    form.fleet.choices = [SelectChoice(fleet.name) for fleet in fleets.fleets_of_nodes()]
    if form.is_ready_to_save():
        with form.showing_errors():
            wanted = (form.name.data, form.uri.data, form.fleet.data)
            save_after_review(
                lambda: node_changes.change(actor(), node_id, *wanted),
                _("Change the node %(node)s?", node=node.name),
                _("Save node"),
            )
            flash(_("Saved %(node)s.", node=node.name), "success")
            return redirect(url_for("resources.node", node_id=node_id), 303)
    return render_template("resources/edit_node.html", form=form, node=node), form.status


@blueprint.post("/delete")
def delete(node_id: int) -> ResponseReturnValue:
    name = catalog.get_node(actor(), node_id).name
    if "editing" not in request.form:
        with flashing_errors():
            save_after_review(
                lambda: node_removal.remove(actor(), node_id),
                _("Remove the node %(name)s?", name=name),
                _("Remove node"),
                always=True,
            )
            flash(_("Removed %(name)s. Its history stays.", name=name), "success")
            return redirect(url_for("resources.nodes"), 303)
    return redirect(url_for("resources.node", node_id=node_id), 303)
