"""Admins' pages for storage pools."""

from flask import flash, redirect, render_template, url_for
from flask.typing import ResponseReturnValue
from wtforms import BooleanField, SelectChoice, SelectMultipleField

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
    name = TextField("Name in libvirt", [REQUIRED], description="As “virsh pool-list” shows it.")
    nodes = SelectMultipleField("Nodes that have it")
    shared = BooleanField(
        "Shared by these nodes",
        description="All of them see the same files, as on NFS or CephFS, so its desktops can run "
        "on any of them. Otherwise each node has a pool of its own under this name.",
    )


@blueprint.get("")
def index() -> ResponseReturnValue:
    members = [member for pool in storage_pools.all_pools(actor()) for member in pool.members]
    columns = [
        Column(
            "name",
            "Pool",
            lambda m: m.pool.name,
            link=lambda m: url_for(".edit", pool_id=m.pool_id),
        ),
        Column("kind", "Kind", lambda m: "Shared" if m.pool.shared else "Local"),
        Column("node", "Node", lambda m: m.node.name),
        Column("state", "State", lambda m: m.state, style="state"),
        Column("capacity", "Size", lambda m: m.capacity, style="size"),
        Column("available", "Free", lambda m: m.available, style="size"),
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
                f"Save the storage pool {name}?",
                "Save pool",
            )
            flash(f"Saved {name}.", "success")
            return redirect(url_for(".index"), 303)
    return render_template("storage/pools/edit.html", form=form, pool=pool), form.status


@blueprint.post("/<id:pool_id>/refresh")
def refresh(pool_id: int) -> ResponseReturnValue:
    storage_pools.refresh(actor(), pool_id)
    flash("Reading the pool again.", "success")
    return redirect(url_for(".index"), 303)


@blueprint.post("/<id:pool_id>/delete")
def delete(pool_id: int) -> ResponseReturnValue:
    with flashing_errors():
        storage_pools.remove_pool(actor(), pool_id)
        flash("The site no longer uses that pool.", "success")
    return redirect(url_for(".index"), 303)


@blueprint.post("/nodes/<id:node_id>/off")
def confirm_off(node_id: int) -> ResponseReturnValue:
    with flashing_errors():
        node_moves.confirm_off(actor(), node_id)
        flash("Its desktops may now start on other nodes.", "success")
    return redirect(url_for(".index"), 303)
