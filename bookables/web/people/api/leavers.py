"""API routes with which an admin exports a person's data, and erases the person."""

from typing import Any

from bookables import costly_requests
from bookables.services.admin.leavers import erasing, export
from bookables.services.base import permissions
from bookables.web.base.api_blueprints import api_blueprint
from bookables.web.base.api_schemas import DryRun, Effects, Json
from bookables.web.base.security import actor

blueprint = api_blueprint("leavers", permissions.require_admin)

_EXPORT: Any = {
    "description": "The account, and a list for each kind of record",
    "content": {"application/json": {"schema": {"type": "object"}}},
}


@blueprint.get("/users/<id:user_id>/personal-data")
@blueprint.doc(responses={200: _EXPORT})
def export_person(user_id: int) -> Json:
    """Export what the site holds about a person"""
    costly_requests.admit()
    return export.export(actor(), user_id)


@blueprint.post("/users/<id:user_id>/erase")
@blueprint.input(DryRun, location="query")
@blueprint.output(Effects)
def erase_person(user_id: int, query_data: Json) -> Json:
    """Erase a person and their desktops, for good. Their hours stay in the totals, unnamed."""
    run = erasing.preview if query_data["dry_run"] else erasing.erase
    return vars(run(actor(), user_id))
