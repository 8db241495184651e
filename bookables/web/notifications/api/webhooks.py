"""Admins' API routes for webhooks, test messages and deliveries."""

from apiflask import Schema
from marshmallow import fields

from bookables.core import max_lengths
from bookables.db import fetch_all
from bookables.models import deliveries as rows
from bookables.services.notifications import deliveries, mail, webhooks
from bookables.web.base import shared_blueprints
from bookables.web.base.api_schemas import Json, Paging, Time, filtered, list_of, page, text
from bookables.web.base.security import actor

blueprint = shared_blueprints.CAMPUS_API


class Webhook(Schema):
    id = fields.Integer(dump_only=True)
    name = text(max_lengths.NAME, required=True)
    url = text(max_lengths.WEBHOOK_URL, required=True, load_only=True)
    host = fields.Function(webhooks.host_of, dump_only=True, metadata={"type": "string"})


class WebhookChange(Schema):
    name = text(max_lengths.NAME)
    url = text(max_lengths.WEBHOOK_URL)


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


@blueprint.post("/settings/mail/check")
@blueprint.output(Delivery, 202)
def check_mail() -> rows.Delivery:
    """Send yourself a test message"""
    return mail.queue_test(actor())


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


@blueprint.patch("/webhooks/<id:webhook_id>")
@blueprint.input(WebhookChange)
@blueprint.output(Webhook)
def change_webhook(webhook_id: int, json_data: Json) -> rows.Webhook:
    """Change a webhook's name or address. It keeps its signing secret."""
    return webhooks.change(actor(), webhook_id, **json_data)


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
    query = filtered(deliveries.listing(actor()), query_data, {"state": rows.Delivery.state.__eq__})
    return page(query, rows.Delivery.id, query_data, fetch_all)


@blueprint.post("/deliveries/<id:delivery_id>/retry")
@blueprint.output({}, 204)
def retry_delivery(delivery_id: int) -> str:
    """Try a delivery again now"""
    deliveries.retry(actor(), delivery_id)
    return ""
