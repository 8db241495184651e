"""Admins' pages for storage pools."""

from flask import flash, redirect, render_template, url_for
from flask.typing import ResponseReturnValue
from wtforms import BooleanField, SelectChoice, SelectMultipleField

from bookables.core.i18n import _, lazy_gettext, pgettext
from bookables.services.desktops import node_moves
from bookables.services.hardware import catalog
from bookables.services.storage import storage_pools
from bookables.web.base import shared_blueprints
from bookables.web.base.forms import REQUIRED, Form, TextField, flashing_errors
from bookables.web.base.reviews import save_after_review
from bookables.web.base.security import actor
from bookables.web.base.tables import Column, Table

blueprint = shared_blueprints.STORAGE_PAGES


class PoolForm(Form):
    name = TextField(
        lazy_gettext("Name in libvirt"),
        [REQUIRED],
        description=lazy_gettext("As “virsh pool-list” shows it."),
    )
    nodes = SelectMultipleField(lazy_gettext("Nodes that have it"))
    shared = BooleanField(
        lazy_gettext("Shared by these nodes"),
        description=lazy_gettext(
            "All of them see the same files, as on NFS or CephFS, so its desktops can run "
            "on any of them. Otherwise each node has a pool of its own under this name."
        ),
    )


@blueprint.get("")
def index() -> ResponseReturnValue:
    members = [member for pool in storage_pools.all_pools(actor()) for member in pool.members]
    columns = [
        Column(
            "name",
            pgettext("storage", "Pool"),
            lambda m: m.pool.name,
            link=lambda m: url_for(".edit", pool_id=m.pool_id),
        ),
        Column(
            "kind",
            _("Kind"),
            lambda m: pgettext("storage pool", "Shared") if m.pool.shared else _("Local"),
        ),
        Column("node", _("Node"), lambda m: m.node.name),
        Column("state", _("State"), lambda m: m.state, style="state"),
        Column("capacity", _("Size"), lambda m: m.capacity, style="size"),
        Column("available", pgettext("space", "Free"), lambda m: m.available, style="size"),
    ]
    table = Table("storage-pools", members, columns, "name")
    return table.respond("storage/pools/index.html", blocking=node_moves.blocking_nodes(actor()))


@blueprint.route("/new", methods=["GET", "POST"])
@blueprint.route("/<id:pool_id>", methods=["GET", "POST"])
def edit(pool_id: int | None = None) -> ResponseReturnValue:
    pool = None if pool_id is None else storage_pools.get_pool(actor(), pool_id)
    form = PoolForm(obj=pool, nodes=pool.node_names if pool else [])
    form.nodes.choices = [SelectChoice(node.name) for node in catalog.all_nodes()]
    if pool:
        del form["name"]
    if form.is_ready_to_save():
        with form.showing_errors():
            name, save = (
                (pool.name, storage_pools.save)
                if pool
                else (form["name"].data, storage_pools.declare)
            )
            save_after_review(
                lambda: save(actor(), name, form.nodes.data or [], shared=form.shared.data),
                _("Save the storage pool %(name)s?", name=name),
                pgettext("storage", "Save pool"),
            )
            flash(_("Saved %(name)s.", name=name), "success")
            return redirect(url_for(".index"), 303)
    return render_template("storage/pools/edit.html", form=form, pool=pool), form.status


@blueprint.post("/<id:pool_id>/refresh")
def refresh(pool_id: int) -> ResponseReturnValue:
    storage_pools.refresh(actor(), pool_id)
    flash(_("Reading the pool again."), "success")
    return redirect(url_for(".index"), 303)


@blueprint.post("/<id:pool_id>/delete")
def delete(pool_id: int) -> ResponseReturnValue:
    with flashing_errors():
        storage_pools.remove_pool(actor(), pool_id)
        flash(_("The site no longer uses that pool."), "success")
    return redirect(url_for(".index"), 303)


@blueprint.post("/nodes/<id:node_id>/off")
def confirm_off(node_id: int) -> ResponseReturnValue:
    with flashing_errors():
        node_moves.confirm_off(actor(), node_id)
        flash(_("Its desktops may now start on other nodes."), "success")
    return redirect(url_for(".index"), 303)
