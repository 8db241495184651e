"""Admins' API routes for the settings of the campus's servers, and for group mappings."""

from dataclasses import fields as dataclass_fields
from typing import Any

from apiflask import Schema
from marshmallow import fields

from bookables.core import max_lengths
from bookables.core.sharing import Role
from bookables.db import fetch_all, stop_reading
from bookables.errors import NotFound
from bookables.models.people import GroupMapping
from bookables.services.people import (
    campus_accounts,
    campus_limits,
    campus_server_changes,
    campus_servers,
    saml_extra,
)
from bookables.web.base import shared_blueprints
from bookables.web.base.api_schemas import (
    Flag,
    Json,
    Paging,
    list_of,
    number,
    page,
    single_page,
    text,
)
from bookables.web.base.security import actor

blueprint = shared_blueprints.CAMPUS_API


class Mapping(Schema):
    id = fields.Integer(dump_only=True)
    directory_group = text(max_lengths.DIRECTORY_GROUP, required=True)
    role = fields.Enum(Role, by_value=True, allow_none=True)
    category = text(max_lengths.NAME)
    group = text(max_lengths.NAME)


class LookUp(Schema):
    username = text(max_lengths.NAME, required=True)


class DirectoryEntry(Schema):
    subject = fields.String()
    username = fields.String()
    name = fields.String()
    email = fields.String()
    groups = fields.List(fields.String())
    other_usernames = fields.List(fields.String())


class SamlProvider(Schema):
    entity_id = fields.String()


class Outsider(Schema):
    id = fields.Integer()
    username = fields.String()


class Expectation(Schema):
    """Whether an account is to be linked to the next campus sign-in under its username."""

    expected = Flag(required=True)


def _add_settings_routes(kind: type[campus_servers.CampusServer]) -> None:
    """Adds the routes that read and change one server's settings, from its dataclass's fields."""
    field_types: dict[Any, Any] = {bool: Flag, int: number, str: fields.String}
    field_types[list[str]] = lambda: fields.List(fields.String())
    keys = {field.name: field_types[field.type]() for field in dataclass_fields(kind)}
    keys["secret"] = fields.String(load_only=True)
    keys |= {name: Flag(dump_only=True) for name in ("has_secret", "secret_lost")}
    if issubclass(kind, campus_servers.Provider):
        keys["admits_anyone"] = Flag(dump_only=True)
    if kind is campus_servers.Saml:
        del keys["secret"]
        shown = ("certificate", "entity_id", "reply_url")
        keys |= {name: fields.String(dump_only=True) for name in shown}
    schema: Any = type(f"{kind.__name__}Settings", (Schema,), keys)
    path = f"/settings/{kind.kind}"

    @blueprint.get(path, endpoint=f"get_{kind.kind}")
    @blueprint.output(schema)
    @blueprint.doc(summary=f"Read the {kind.title} settings")
    def read() -> campus_servers.CampusServer:
        return campus_servers.read(actor(), kind)

    @blueprint.patch(path, endpoint=f"change_{kind.kind}")
    @blueprint.input(schema)
    @blueprint.output(schema)
    @blueprint.doc(summary=f"Change the {kind.title} settings")
    def change(json_data: Json) -> campus_servers.CampusServer:
        return campus_server_changes.change(actor(), kind, json_data)


def _add_outsiders_route(kind: type[campus_servers.Provider]) -> None:
    @blueprint.get(f"/settings/{kind.kind}/outsiders", endpoint=f"list_{kind.kind}_outsiders")
    @blueprint.output(list_of(Outsider))
    @blueprint.doc(summary=f"List the accounts not known to be within the {kind.title} limits")
    def read() -> Json:
        found = campus_limits.outsiders(campus_servers.read(actor(), kind).limits)
        return single_page([{"id": key, "username": name} for key, name in found.items()])


for _kind in campus_servers.KINDS.values():
    _add_settings_routes(_kind)
    if issubclass(_kind, campus_servers.Provider):
        _add_outsiders_route(_kind)


@blueprint.post("/settings/ldap/check")
@blueprint.input(LookUp)
@blueprint.output(DirectoryEntry)
def check_ldap(json_data: Json) -> campus_accounts.CampusPerson:
    """Look a person up in the directory"""
    from bookables.services.people import ldap

    saved = campus_servers.load(campus_servers.Ldap)
    stop_reading()
    if found := ldap.look_up(saved, json_data["username"]):
        return found
    raise NotFound("The directory answers, but not with exactly one person.")


@blueprint.post("/settings/oidc/check")
@blueprint.output({}, 204)
def check_oidc() -> str:
    """Fetch the OpenID provider's description and keys"""
    from bookables.services.people import openid

    saved = campus_servers.load(campus_servers.Oidc)
    stop_reading()
    openid.check(saved)
    return ""


@blueprint.post("/settings/saml/check")
@blueprint.output(SamlProvider)
def check_saml() -> Json:
    """Read the SAML provider's metadata"""
    saved = campus_servers.read(actor(), campus_servers.Saml)
    stop_reading()
    return {"entity_id": saml_extra.load().check(saved)}


@blueprint.post("/settings/saml/key")
@blueprint.output({}, 204)
def renew_saml_key() -> str:
    """Replace the site's SAML key. The provider then needs the site's metadata again."""
    campus_server_changes.renew_saml_key(actor())
    return ""


@blueprint.put("/users/<id:user_id>/campus")
@blueprint.input(Expectation)
@blueprint.output({}, 204)
def expect_identity(user_id: int, json_data: Json) -> str:
    """Give an account to the next campus sign-in under its username. False also unlinks it."""
    campus_accounts.set_awaits_identity(actor(), user_id, json_data["expected"])
    return ""


@blueprint.get("/group-mappings")
@blueprint.input(Paging, location="query")
@blueprint.output(list_of(Mapping))
def list_mappings(query_data: Json) -> Json:
    """List the mappings of directory groups"""
    found = page(campus_accounts.mappings(actor()), GroupMapping.id, query_data, fetch_all)
    return found | {"items": [_mapping_json(mapping) for mapping in found["items"]]}


@blueprint.post("/group-mappings")
@blueprint.input(Mapping)
@blueprint.output(Mapping, 201)
def add_mapping(json_data: Json) -> Json:
    """Map a directory group to a role, a category or a group"""
    return _mapping_json(campus_accounts.add_mapping(actor(), **json_data))


@blueprint.delete("/group-mappings/<id:mapping_id>")
@blueprint.output({}, 204)
def remove_mapping(mapping_id: int) -> str:
    """Remove a mapping"""
    campus_accounts.remove_mapping(actor(), mapping_id)
    return ""


def _mapping_json(mapping: GroupMapping) -> Json:
    targets = {"category": mapping.category, "group": mapping.group}
    shown = {key: getattr(mapping, key) for key in ("id", "directory_group", "role")}
    return shown | {key: target.name for key, target in targets.items() if target}
