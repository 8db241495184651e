"""The API route with which admins change who is in a group."""

from typing import Any

from apiflask import Schema
from marshmallow import fields, validate

from bookables.services.base import permissions
from bookables.services.changes import group_members
from bookables.services.changes.site_changes import site_change
from bookables.services.people.people_search import LONGEST_ENTRY, MOST_LISTED
from bookables.web.base.api_blueprints import api_blueprint
from bookables.web.base.api_schemas import DryRun, Effects, Json, text
from bookables.web.base.security import actor

blueprint = api_blueprint("groups", permissions.require_admin)


def people_list(**options: Any) -> fields.List[str]:
    return fields.List(
        text(LONGEST_ENTRY),
        validate=validate.Length(max=MOST_LISTED),
        metadata={"description": "Usernames or e-mail addresses"},
        **options,
    )


class GroupMembersChange(Schema):
    add = people_list()
    remove = people_list()


@blueprint.patch("/groups/<id:group_id>/members")
@blueprint.input(GroupMembersChange)
@blueprint.input(DryRun, location="query")
@blueprint.output(Effects)
def change_members(group_id: int, json_data: Json, query_data: Json) -> Json:
    """Add people to a group and remove them. The notes name whoever is unknown."""
    with site_change(actor(), **query_data) as change:
        group_members.change(actor(), group_id, **json_data)
    return vars(change)
