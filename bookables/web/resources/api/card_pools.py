"""API routes for card pools."""

from marshmallow import fields

from bookables.core import max_lengths
from bookables.services.changes.site_changes import site_change
from bookables.services.people import share_lists
from bookables.services.resources import card_pools
from bookables.web.base import shared_blueprints
from bookables.web.base.api_schemas import (
    DryRun,
    Effects,
    Json,
    Share,
    list_of,
    single_page,
    text,
)
from bookables.web.base.security import actor

blueprint = shared_blueprints.DEVICES_API


class Pool(Effects):
    id = fields.Integer(dump_only=True)
    name = text(max_lengths.NAME, required=True)
    share = fields.Nested(Share)
    card_ids = fields.List(fields.Integer(), dump_only=True)


def _pool_json(pool_id: int) -> Json:
    pool = card_pools.get_pool(actor(), pool_id)
    cards = [card.id for card in card_pools.cards_of(pool)]
    share = share_lists.names_of(pool.share_list.shares)
    return {"id": pool.id, "name": pool.name, "share": share, "card_ids": cards}


@blueprint.get("/pools")
@blueprint.output(list_of(Pool))
def list_pools() -> Json:
    """List pools of cards"""
    return single_page([_pool_json(pool.id) for pool in card_pools.all_pools(actor())])


@blueprint.post("/pools")
@blueprint.input(Pool)
@blueprint.output(Pool, 201)
def create_pool(json_data: Json) -> Json:
    """Create a pool"""
    return _pool_json(
        card_pools.save_pool(actor(), None, json_data["name"], json_data.get("share"))
    )


@blueprint.put("/pools/<id:pool_id>")
@blueprint.input(Pool)
@blueprint.input(DryRun, location="query")
@blueprint.output(Pool)
def change_pool(pool_id: int, json_data: Json, query_data: Json) -> Json:
    """Rename a pool, or change its share list"""
    name, share = json_data["name"], json_data.get("share")
    with site_change(actor(), **query_data) as change:
        card_pools.save_pool(actor(), pool_id, name, share)
    return _pool_json(pool_id) | vars(change)


@blueprint.delete("/pools/<id:pool_id>")
@blueprint.output({}, 204)
def delete_pool(pool_id: int) -> str:
    """Delete an empty pool"""
    card_pools.delete_pool(actor(), pool_id)
    return ""
