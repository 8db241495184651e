"""Admins' API routes for each category's limits on a person's desktops."""

from apiflask import Schema
from marshmallow import fields

from bookables.models.people import Category
from bookables.services.desktops import desktop_limits
from bookables.web.base import shared_blueprints
from bookables.web.base.api_schemas import Json, list_of, number, single_page
from bookables.web.base.security import actor

blueprint = shared_blueprints.STORAGE_API


class DesktopLimits(Schema):
    id = fields.Integer(dump_only=True)
    name = fields.String(dump_only=True)
    max_desktops = number(allow_none=True)
    max_memory_gib = number(allow_none=True)
    max_disk_gib = number(allow_none=True)


@blueprint.get("/desktop-limits")
@blueprint.output(list_of(DesktopLimits))
def list_desktop_limits() -> Json:
    """List each category's limits on a person's desktops"""
    return single_page(desktop_limits.categories(actor()))


@blueprint.patch("/desktop-limits/<id:category_id>")
@blueprint.input(DesktopLimits)
@blueprint.output(DesktopLimits)
def change_desktop_limits(category_id: int, json_data: Json) -> Category:
    """Change a category's limits. Null lifts one."""
    desktop_limits.set_limits(actor(), category_id, json_data)
    return desktop_limits.get_category(actor(), category_id)
