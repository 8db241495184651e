"""Admins' API routes for the site's general settings."""

from flask import Response

from bookables.core import max_lengths
from bookables.models.site import Site
from bookables.services.admin.site_settings import change_settings
from bookables.services.base import permissions, site
from bookables.services.changes.site_changes import site_change
from bookables.web.base import shared_blueprints
from bookables.web.base.api_schemas import (
    DryRun,
    Effects,
    Flag,
    Json,
    number,
    text,
    with_effects,
)
from bookables.web.base.security import actor

blueprint = shared_blueprints.OPERATIONS_API


class Settings(Effects):
    timezone = text(max_lengths.TIMEZONE)
    allow_short_notice = Flag()
    grace_seconds = number()
    protected_minutes = number()
    changeover_minutes = number()
    host_reserve_mib = number()
    fatal_xids = text(max_lengths.SETTING, may_be_empty=True)
    application_xids = text(max_lengths.SETTING, may_be_empty=True)
    sample_days = number()
    keep_deleted_days = number()


@blueprint.get("/settings")
@blueprint.output(Settings)
def get_settings() -> Site:
    """Read the site's settings"""
    permissions.require_admin(actor())
    return site.get_site()


@blueprint.patch("/settings")
@blueprint.input(Settings)
@blueprint.input(DryRun, location="query")
@blueprint.output(Settings)
def update_settings(json_data: Json, query_data: Json) -> Response:
    """Change the site's settings"""
    permissions.require_admin(actor())
    with site_change(actor(), **query_data) as change:
        change_settings(actor(), json_data)
        changed = Settings().dump(site.get_site())
    return with_effects(changed, change)
