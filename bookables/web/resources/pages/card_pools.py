"""Admins' pages for card pools."""

from collections import defaultdict

from flask import Blueprint, flash, redirect, render_template, url_for
from flask.typing import ResponseReturnValue

from bookables.core.i18n import _, lazy_gettext, pgettext
from bookables.services.hardware import catalog
from bookables.services.people import share_lists
from bookables.services.resources import card_pools
from bookables.web.base.forms import REQUIRED, Form, TextField, flashing_errors
from bookables.web.base.guards import admins_only
from bookables.web.base.reviews import save_after_review
from bookables.web.base.security import actor
from bookables.web.base.tables import Column, Table
from bookables.web.people.share_picker import ShareField, shared_with

blueprint = Blueprint("pools", __name__, url_prefix="/admin/pools")
blueprint.before_request(admins_only)


class PoolForm(Form):
    name = TextField(lazy_gettext("Name"), [REQUIRED])
    share = ShareField(lazy_gettext("Shared with"))


@blueprint.get("")
def index() -> ResponseReturnValue:
    pools = card_pools.all_pools(actor())
    cards = defaultdict(list)
    for node in catalog.all_nodes():
        for card in node.cards:
            cards[card.pool_id].append(card.label)
    shared = shared_with({pool.id: pool.share_list for pool in pools})
    columns = [
        Column("name", _("Name"), lambda p: p.name, link=lambda p: url_for(".edit", pool_id=p.id)),
        Column("cards", _("Cards"), lambda pool: cards[pool.id], style="list"),
        Column("share", _("Shared with"), lambda pool: shared[pool.id], style="list"),
    ]
    return Table("pools", pools, columns, "name").respond("resources/card_pools/index.html")


@blueprint.route("/new", methods=["GET", "POST"])
@blueprint.route("/<id:pool_id>", methods=["GET", "POST"])
def edit(pool_id: int | None = None) -> ResponseReturnValue:
    pool = None if pool_id is None else card_pools.get_pool(actor(), pool_id)
    form = PoolForm(obj=pool, share=share_lists.names_of(pool.share_list.shares) if pool else None)
    if form.is_ready_to_save():
        with form.showing_errors():
            save_after_review(
                lambda: card_pools.save_pool(
                    actor(), pool_id, form.name.data or "", form.share.data
                ),
                pgettext("of cards", "Save this pool?"),
                pgettext("of cards", "Save pool"),
            )
            flash(_("Saved the pool. Move cards into it from their pages."), "success")
            return redirect(url_for(".index"), 303)
    return render_template("resources/card_pools/edit.html", form=form, pool=pool), form.status


@blueprint.post("/<id:pool_id>/delete")
def delete(pool_id: int) -> ResponseReturnValue:
    with flashing_errors():
        card_pools.delete_pool(actor(), pool_id)
        flash(pgettext("of cards", "Deleted the pool."), "success")
    return redirect(url_for(".index"), 303)
