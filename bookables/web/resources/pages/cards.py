"""Admins' pages for cards: their aliases, modes, pools and faults."""

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from bookables.core.i18n import _, lazy_gettext
from bookables.services.hardware import card_modes, catalog
from bookables.services.hardware.allocation import allocations
from bookables.services.monitoring import gpu_usage
from bookables.services.resources import card_admin, card_pools
from bookables.web.base.forms import Form, TextField, flashing_errors, go_back, local_path
from bookables.web.base.guards import admins_only
from bookables.web.base.reviews import run_after_review
from bookables.web.base.security import actor
from bookables.web.monitoring.pages.gpu_usage import chart, chosen_window
from bookables.web.resources.device_table import device_table

blueprint = Blueprint("devices", __name__, url_prefix="/admin/devices")
blueprint.before_request(admins_only)
blueprint.add_app_template_global(card_modes.supported_in_list, "supported_modes")


class AliasForm(Form):
    alias = TextField(
        lazy_gettext("Alias"),
        description=lazy_gettext("Up to 32 characters. Empty restores the usual name."),
    )


def _return_url(card_id: int) -> str:
    return local_path(request.form.get("back")) or url_for(".show", card_id=card_id)


@blueprint.get("")
def index() -> ResponseReturnValue:
    nodes = catalog.all_nodes(cards=False)
    return device_table(nodes).respond("resources/cards/index.html", nodes=nodes)


@blueprint.route("/<id:card_id>", methods=["GET", "POST"])
def show(card_id: int) -> ResponseReturnValue:
    card = catalog.get_card(actor(), card_id)
    form = AliasForm(obj=card)
    if form.validate_on_submit():
        with form.showing_errors():
            card_admin.set_alias(actor(), card_id, form.alias.data)
            flash(_("It is now called %(card)s.", card=card.label), "success")
            return redirect(request.path, 303)
    (allocation,) = (each for each in allocations([card.node_id]) if each.card is card)
    page = render_template(
        "resources/cards/show.html",
        allocation=allocation,
        form=form,
        pools=card_pools.all_pools(actor()),
        latest=gpu_usage.latest().get(card_id),
        plot=chart(gpu_usage.of_cards(chosen_window(), card_id)),
        waste=gpu_usage.waste([allocation]),
    )
    return page, form.status


@blueprint.post("/<id:card_id>/change")
def change(card_id: int) -> ResponseReturnValue:
    """Changes a card's mode if the form has one, and otherwise its pool."""
    card, now = catalog.get_card(actor(), card_id), "now" in request.form
    mode, pool_id = request.form.get("mode"), request.form.get("pool", type=int)

    def make() -> None:
        if mode is not None:
            card_admin.change_mode(actor(), card_id, mode, now=now)
        else:
            card_admin.change_pool(actor(), card_id, pool_id, now=now)

    return run_after_review(
        make,
        _("Switch %(card)s now?", card=card.label)
        if now
        else _("Queue this change of %(card)s?", card=card.label),
        _("Switch now") if now else _("Queue the change"),
        _("Changed %(card)s. It takes effect once the card is empty.", card=card.label),
        _return_url(card_id),
    )


@blueprint.post("/<id:card_id>/cancel")
def cancel(card_id: int) -> ResponseReturnValue:
    label = catalog.get_card(actor(), card_id).label
    return run_after_review(
        lambda: card_admin.cancel_change(actor(), card_id),
        _("Cancel the change of %(card)s?", card=label),
        _("Cancel the change"),
        _("%(card)s stays as it is.", card=label),
        _return_url(card_id),
    )


@blueprint.post("/<id:card_id>/<any(fault, restore):wish>")
def set_faulty(card_id: int, wish: str) -> ResponseReturnValue:
    label, faulty = catalog.get_card(actor(), card_id).label, wish == "fault"
    return run_after_review(
        lambda: card_admin.set_faulty(actor(), card_id, faulty),
        _("Mark %(card)s faulty?", card=label),
        _("Mark faulty"),
        _("%(card)s is marked faulty.", card=label)
        if faulty
        else _("%(card)s is restored.", card=label),
        _return_url(card_id),
    )


@blueprint.post("/nodes/<id:node_id>/acknowledge")
def lift_cordon(node_id: int) -> ResponseReturnValue:
    with flashing_errors():
        card_admin.lift_cordon(actor(), node_id)
        flash(_("The cordon is lifted. The same Xid will not raise it again."), "success")
    return go_back(url_for(".index"))
