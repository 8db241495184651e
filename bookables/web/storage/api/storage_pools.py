"""Admins' API routes for storage pools."""

from apiflask import Schema
from flask import Response
from marshmallow import fields

from bookables.core import max_lengths
from bookables.models.storage import StoragePool
from bookables.services.changes.site_changes import site_change
from bookables.services.desktops import node_moves
from bookables.services.storage import storage_pools
from bookables.web.base import shared_blueprints
from bookables.web.base.api_schemas import (
    DryRun,
    Effects,
    Flag,
    Json,
    Time,
    list_of,
    single_page,
    text,
    with_effects,
)
from bookables.web.base.security import actor

blueprint = shared_blueprints.STORAGE_API


class PoolOnNode(Schema):
    node = fields.String(attribute="node.name")
    state = fields.String()
    error = fields.String(allow_none=True)
    read_at = Time(allow_none=True)
    capacity = fields.Integer(allow_none=True)
    available = fields.Integer(allow_none=True)
    volumes = fields.List(fields.String())


class DeclaredPool(Effects):
    id = fields.Integer()
    name = fields.String()
    shared = fields.Boolean()
    nodes = fields.List(fields.Nested(PoolOnNode), attribute="members")


class DeclarationChange(Schema):
    shared = Flag()
    nodes = fields.List(text(max_lengths.NAME))


class Declaration(Schema):
    name = text(max_lengths.EXTERNAL_NAME, required=True)
    shared = Flag(load_default=False)
    nodes = fields.List(text(max_lengths.NAME), required=True)


class Released(Schema):
    desktops = fields.Integer()


@blueprint.get("/storage-pools")
@blueprint.output(list_of(DeclaredPool))
def list_storage_pools() -> Json:
    """List the declared storage pools"""
    return single_page(storage_pools.all_pools(actor()))


@blueprint.post("/storage-pools")
@blueprint.input(Declaration)
@blueprint.output(DeclaredPool, 201)
def declare_storage_pool(json_data: Json) -> StoragePool:
    """Declare a libvirt pool as local to each of some nodes, or shared by them"""
    return storage_pools.declare(actor(), **json_data)


@blueprint.patch("/storage-pools/<id:pool_id>")
@blueprint.input(DeclarationChange)
@blueprint.input(DryRun, location="query")
@blueprint.output(DeclaredPool)
def change_storage_pool(pool_id: int, json_data: Json, query_data: Json) -> Response:
    """Change a declaration, and have the pool read again"""
    with site_change(actor(), **query_data) as change:
        pool = storage_pools.get_pool(actor(), pool_id)
        present: Json = {"shared": pool.shared, "nodes": pool.node_names}
        storage_pools.save(actor(), pool.name, **present | json_data)
        storage_pools.refresh(actor(), pool_id)
        changed = DeclaredPool().dump(pool)
    return with_effects(changed, change)


@blueprint.delete("/storage-pools/<id:pool_id>")
@blueprint.output({}, 204)
def delete_storage_pool(pool_id: int) -> str:
    """Stop using a pool that holds none of the site's disks"""
    storage_pools.remove_pool(actor(), pool_id)
    return ""


@blueprint.post("/nodes/<id:node_id>/confirm-off")
@blueprint.output(Released)
def confirm_node_off(node_id: int) -> Json:
    """Confirm that an unreachable node is off, so that its desktops may start elsewhere"""
    return {"desktops": node_moves.confirm_off(actor(), node_id)}
