"""Admins' pages for resources and nodes, and for the profiles enabled on a node's cards."""

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from wtforms import SelectChoice

from bookables.core.i18n import _, pgettext
from bookables.models.hardware import Node
from bookables.services.hardware import catalog
from bookables.services.people import share_lists
from bookables.services.priorities import effective_rules
from bookables.services.resources import card_admin, resources, self_test_results
from bookables.web.base.guards import admins_only
from bookables.web.base.reviews import run_after_review, save_after_review
from bookables.web.base.security import actor
from bookables.web.base.tables import Column, Table
from bookables.web.people.share_picker import shared_with
from bookables.web.resources.device_table import device_table
from bookables.web.resources.forms import ExporterForm, NodeForm, ResourceForm

blueprint = Blueprint("resources", __name__, url_prefix="/admin")
blueprint.before_request(admins_only)


@blueprint.get("/resources")
def index() -> ResponseReturnValue:
    offers = catalog.offers()
    shared = shared_with({offer.resource.id: offer.resource.share_list for offer in offers})
    columns = [
        Column(
            "name",
            _("Name"),
            lambda offer: offer.resource.name,
            link=lambda offer: url_for(".edit", resource_id=offer.resource.id),
        ),
        Column("profile", _("Profile"), lambda offer: offer.resource.profile),
        Column("model", _("Model"), lambda offer: offer.model),
        Column("vram", "VRAM", lambda offer: offer.vram_mib, style="memory"),
        Column("cards", _("Cards"), lambda offer: offer.cards),
        Column("seats", _("Seats"), lambda offer: offer.seats),
        Column("cap", pgettext("of seats", "Cap"), lambda offer: offer.resource.seat_cap),
        Column("family", _("Rule"), lambda offer: offer.resource.family),
        Column("share", _("Shared with"), lambda offer: shared[offer.resource.id], style="list"),
    ]
    return Table("resources", offers, columns, "vram").respond("resources/index.html")


@blueprint.route("/resources/<id:resource_id>", methods=["GET", "POST"])
def edit(resource_id: int) -> ResponseReturnValue:
    resource = catalog.get_resource(actor(), resource_id)
    form = ResourceForm(obj=resource, share=share_lists.names_of(resource.share_list.shares))
    form.family.choices = [SelectChoice(family) for family in effective_rules.families()]
    if form.is_ready_to_save():
        with form.showing_errors():
            values = {key: form[key].data for key in ("name", "description", "family", "seat_cap")}
            save_after_review(
                lambda: resources.change_resource(actor(), resource_id, values, form.share.data),
                _("Change the resource %(resource)s?", resource=resource.name),
                _("Save resource"),
            )
            flash(_("Saved %(resource)s.", resource=resource.name), "success")
            return redirect(url_for(".index"), 303)
    return render_template("resources/edit.html", form=form, resource=resource), form.status


def node_state(node: Node) -> str:
    return "unreachable" if node.error else "online" if node.read_at else "connecting"


@blueprint.get("/hypervisors")
def nodes() -> ResponseReturnValue:
    def enabled(node: Node) -> list[str]:
        return sorted({p.profile for card in node.cards for p in card.profiles if p.enabled})

    columns = [
        Column("name", _("Name"), lambda n: n.name, link=lambda n: url_for(".node", node_id=n.id)),
        Column("state", _("State"), node_state, style="state"),
        Column("uri", "URI", lambda node: node.uri),
        Column("memory", _("Memory"), lambda node: node.memory_mib, style="memory"),
        Column("cards", _("Cards"), lambda node: len(node.cards) if node.read_at else None),
        Column("profiles", _("Enabled profiles"), enabled, style="list"),
    ]
    table = Table("nodes", catalog.all_nodes(), columns, "name")
    return table.respond("resources/nodes.html")


@blueprint.route("/hypervisors/new", methods=["GET", "POST"])
def add_node() -> ResponseReturnValue:
    form = NodeForm()
    if form.validate_on_submit():
        with form.showing_errors():
            cards = [form.simulated.data] * (form.count.data or 0) if form.simulated.data else []
            added = resources.add_node(actor(), form.name.data or "", form.uri.data or "", cards)
            return redirect(url_for(".node", node_id=added.id), 303)
    return render_template("resources/new_node.html", form=form), form.status


@blueprint.route("/hypervisors/<id:node_id>", methods=["GET", "POST"])
def node(node_id: int) -> ResponseReturnValue:
    found = catalog.get_node(actor(), node_id)
    form = ExporterForm(obj=found)
    if form.validate_on_submit():
        with form.showing_errors():
            card_admin.set_exporter(actor(), found, form.exporter.data)
            flash(_("Saved. Its next reading comes within half a minute."), "success")
            return redirect(request.path, 303)
    context = {"node": found, "state": node_state(found), "form": form}
    context["self_tests"] = self_test_results.overview(found)
    return device_table([found]).respond("resources/node.html", form.status, **context)


@blueprint.post("/cards/<id:card_id>/profiles")
def set_profiles(card_id: int) -> ResponseReturnValue:
    card, chosen = catalog.get_card(actor(), card_id), request.form.getlist("profile")
    return run_after_review(
        lambda: resources.set_profiles(actor(), card_id, chosen),
        _("Change the profiles of %(card)s on %(node)s?", card=card.label, node=card.node.name),
        _("Save profiles"),
        _("Saved the profiles of %(card)s.", card=card.label),
        url_for(".node", node_id=card.node_id),
    )


@blueprint.post("/cards/<id:card_id>/<any(remove, keep):wish>")
def set_removed(card_id: int, wish: str) -> ResponseReturnValue:
    card, removed = catalog.get_card(actor(), card_id), wish == "remove"
    return run_after_review(
        lambda: resources.set_removed(actor(), card_id, removed),
        _("Remove %(card)s on %(node)s?", card=card.label, node=card.node.name),
        _("Remove card"),
        _("%(card)s is removed.", card=card.label)
        if removed
        else _("%(card)s is back in service.", card=card.label),
        url_for(".node", node_id=card.node_id),
    )
