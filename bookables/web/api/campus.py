"""The campus's servers, group mappings, webhooks and deliveries. For admins."""

from dataclasses import fields as dataclass_fields
from typing import Any

from apiflask import Schema
from marshmallow import fields

from bookables.core.sharing import Role
from bookables.db import fetch_all, stop_reading
from bookables.errors import NotFound
from bookables.models import deliveries as rows
from bookables.models.people import GroupMapping
from bookables.services.base import permissions
from bookables.services.notifications import deliveries, mail, webhooks
from bookables.services.people import campus_accounts, campus_servers
from bookables.web.api.common import (
    Flag,
    Json,
    Paging,
    Time,
    list_of,
    narrowed,
    number,
    page,
    subject,
    text,
)
from bookables.web.security import actor

blueprint = subject("campus", permissions.require_admin)


class Mapping(Schema):
    id = fields.Integer(dump_only=True)
    directory_group = text(500, required=True)
    role = fields.Enum(Role, by_value=True, allow_none=True)
    category = text(80)
    group = text(80)


class Webhook(Schema):
    id = fields.Integer(dump_only=True)
    name = text(80, required=True)
    url = text(2000, required=True, load_only=True)
    host = fields.Function(webhooks.host_of, dump_only=True, metadata={"type": "string"})


class NewWebhook(Webhook):
    secret = fields.String(dump_only=True)


class Delivery(Schema):
    id = fields.Integer()
    recipient = fields.String()
    kind = fields.String()
    state = fields.Enum(rows.DeliveryState, by_value=True)
    created_at = Time()
    run_at = Time()
    failures = fields.Integer()
    error = fields.String()


class DeliveryFilter(Paging):
    state = fields.Enum(rows.DeliveryState, by_value=True)


class LookUp(Schema):
    username = text(80, required=True)


class DirectoryEntry(Schema):
    subject = fields.String()
    username = fields.String()
    name = fields.String()
    email = fields.String()
    groups = fields.List(fields.String())


class Expectation(Schema):
    expected = Flag(required=True)


def _add_settings_routes(kind: type[campus_servers.Server]) -> None:
    makers: dict[Any, Any] = {bool: Flag, int: number, str: fields.String}
    keys = {field.name: makers[field.type]() for field in dataclass_fields(kind)}
    keys["secret"] = fields.String(load_only=True)
    keys |= {name: Flag(dump_only=True) for name in ("has_secret", "secret_lost")}
    schema: Any = type(f"{kind.__name__}Settings", (Schema,), keys)
    path = f"/settings/{kind.kind}"

    @blueprint.get(path, endpoint=f"get_{kind.kind}")
    @blueprint.output(schema)
    @blueprint.doc(summary=f"Read the {kind.title} settings")
    def read() -> campus_servers.Server:
        return campus_servers.read(actor(), kind)

    @blueprint.patch(path, endpoint=f"change_{kind.kind}")
    @blueprint.input(schema)
    @blueprint.output(schema)
    @blueprint.doc(summary=f"Change the {kind.title} settings")
    def change(json_data: Json) -> campus_servers.Server:
        return campus_servers.change(actor(), kind, json_data)


for _kind in campus_servers.KINDS.values():
    _add_settings_routes(_kind)


@blueprint.post("/settings/mail/check")
@blueprint.output(Delivery, 202)
def check_mail() -> rows.Delivery:
    """Send yourself a test message"""
    return mail.queue_test(actor())


@blueprint.post("/settings/ldap/check")
@blueprint.input(LookUp)
@blueprint.output(DirectoryEntry)
def check_ldap(json_data: Json) -> campus_accounts.Vouched:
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


@blueprint.put("/users/<id:user_id>/campus")
@blueprint.input(Expectation)
@blueprint.output({}, 204)
def expect_identity(user_id: int, json_data: Json) -> str:
    """Give an account to the next campus sign-in under its username. False also unlinks it."""
    campus_accounts.expect(actor(), user_id, json_data["expected"])
    return ""


@blueprint.get("/group-mappings")
@blueprint.input(Paging, location="query")
@blueprint.output(list_of(Mapping))
def list_mappings(query_data: Json) -> Json:
    """List the mappings of directory groups"""
    found = page(campus_accounts.mappings(actor()), GroupMapping.id, query_data, fetch_all)
    return found | {"items": [_shown(mapping) for mapping in found["items"]]}


@blueprint.post("/group-mappings")
@blueprint.input(Mapping)
@blueprint.output(Mapping, 201)
def add_mapping(json_data: Json) -> Json:
    """Map a directory group to a role, a category or a group"""
    return _shown(campus_accounts.add_mapping(actor(), **json_data))


@blueprint.delete("/group-mappings/<id:mapping_id>")
@blueprint.output({}, 204)
def remove_mapping(mapping_id: int) -> str:
    """Remove a mapping"""
    campus_accounts.remove_mapping(actor(), mapping_id)
    return ""


@blueprint.get("/webhooks")
@blueprint.input(Paging, location="query")
@blueprint.output(list_of(Webhook))
def list_webhooks(query_data: Json) -> Json:
    """List webhooks"""
    return page(webhooks.listing(actor()), rows.Webhook.id, query_data, fetch_all)


@blueprint.post("/webhooks")
@blueprint.input(Webhook)
@blueprint.output(NewWebhook, 201)
def add_webhook(json_data: Json) -> rows.Webhook:
    """Add a webhook. Its signing secret is shown only this once."""
    return webhooks.create(actor(), **json_data)


@blueprint.post("/webhooks/<id:webhook_id>/check")
@blueprint.output(Delivery, 202)
def check_webhook(webhook_id: int) -> rows.Delivery:
    """Send a webhook a test"""
    return webhooks.queue_test(actor(), webhook_id)


@blueprint.delete("/webhooks/<id:webhook_id>")
@blueprint.output({}, 204)
def remove_webhook(webhook_id: int) -> str:
    """Remove a webhook"""
    webhooks.remove(actor(), webhook_id)
    return ""


@blueprint.get("/deliveries")
@blueprint.input(DeliveryFilter, location="query")
@blueprint.output(list_of(Delivery))
def list_deliveries(query_data: Json) -> Json:
    """List mail and webhook calls"""
    query = narrowed(deliveries.listing(actor()), query_data, {"state": rows.Delivery.state.__eq__})
    return page(query, rows.Delivery.id, query_data, fetch_all)


@blueprint.post("/deliveries/<id:delivery_id>/retry")
@blueprint.output({}, 204)
def retry_delivery(delivery_id: int) -> str:
    """Try a delivery again now"""
    deliveries.retry(actor(), delivery_id)
    return ""


def _shown(mapping: GroupMapping) -> Json:
    circles = {"category": mapping.category, "group": mapping.group}
    shown = {key: getattr(mapping, key) for key in ("id", "directory_group", "role")}
    return shown | {key: circle.name for key, circle in circles.items() if circle}
