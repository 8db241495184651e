"""Admins' API routes for the site's general settings."""

from apiflask import Schema

from bookables.core import max_lengths
from bookables.models.site import Site
from bookables.services.admin.site_settings import change_settings
from bookables.services.base import permissions, site
from bookables.web.base import shared_blueprints
from bookables.web.base.api_schemas import (
    Flag,
    Json,
    number,
    text,
)
from bookables.web.base.security import actor

blueprint = shared_blueprints.OPERATIONS_API


class Settings(Schema):
    timezone = text(max_lengths.TIMEZONE)
    allow_short_notice = Flag()
    grace_seconds = number()
    protected_minutes = number()
    changeover_minutes = number()
    host_reserve_mib = number()
    fatal_xids = text(max_lengths.SETTING, may_be_empty=True)
    application_xids = text(max_lengths.SETTING, may_be_empty=True)
    sample_days = number()


@blueprint.get("/settings")
@blueprint.output(Settings)
def get_settings() -> Site:
    """Read the site's settings"""
    permissions.require_admin(actor())
    return site.get_site()


@blueprint.patch("/settings")
@blueprint.input(Settings)
@blueprint.output(Settings)
def update_settings(json_data: Json) -> Site:
    """Change the site's settings"""
    change_settings(actor(), json_data)
    return site.get_site()
