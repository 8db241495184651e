"""Admins' pages for webhooks, and for the list of mail and webhook deliveries."""

from flask import Blueprint, flash, redirect, render_template, url_for
from flask.typing import ResponseReturnValue

from bookables.core.i18n import _, lazy_pgettext, pgettext, translate
from bookables.db import fetch_all
from bookables.models.deliveries import Delivery, DeliveryState, Webhook
from bookables.models.people import User
from bookables.services.notifications import deliveries, webhooks
from bookables.web.base.forms import flashing_errors, go_back
from bookables.web.base.guards import admins_only
from bookables.web.base.security import actor
from bookables.web.base.tables import Column, Filter, Table, choices
from bookables.web.notifications.forms import WebhookChangeForm, WebhookForm

blueprint = Blueprint("webhooks", __name__, url_prefix="/admin/settings")
blueprint.before_request(admins_only)

_KINDS = {
    "confirmed": lazy_pgettext("delivery", "Confirmed"),
    "booked": lazy_pgettext("delivery", "Booked"),
    "changed": lazy_pgettext("delivery", "Changed"),
    "time_fixed": lazy_pgettext("delivery", "Time fixed"),
    "cancelled": lazy_pgettext("delivery", "Cancelled"),
    "ended": lazy_pgettext("delivery", "Ended"),
    "reminder": lazy_pgettext("delivery", "Reminder"),
    "displaced": lazy_pgettext("delivery", "Displaced"),
    "restored": lazy_pgettext("delivery", "Restored"),
    "promoted": lazy_pgettext("delivery", "Promoted"),
    "missed": lazy_pgettext("delivery", "Missed"),
    "delayed": lazy_pgettext("delivery", "Delayed"),
    "failure": lazy_pgettext("delivery", "Failure"),
    "restart": lazy_pgettext("delivery", "Restart"),
    "fault": lazy_pgettext("delivery", "Fault"),
    "card_trouble": lazy_pgettext("delivery", "Card trouble"),
    "card_lost": lazy_pgettext("delivery", "Card lost"),
    "cordon": lazy_pgettext("delivery", "Cordon"),
    "host_down": lazy_pgettext("delivery", "Host down"),
    "node_off": lazy_pgettext("delivery", "Node off"),
    "outage": lazy_pgettext("delivery", "Outage"),
    "class": lazy_pgettext("delivery", "Class"),
    "reset": lazy_pgettext("delivery", "Reset"),
    "storage": lazy_pgettext("delivery", "Storage"),
    "namesake": lazy_pgettext("delivery", "Namesake"),
    "test": lazy_pgettext("delivery", "Test"),
    "invitation": lazy_pgettext("delivery", "Invitation"),
    "password_reset": lazy_pgettext("delivery", "Password reset"),
}


@blueprint.route("/webhooks", methods=["GET", "POST"])
def index() -> ResponseReturnValue:
    form, made = WebhookForm(), None
    if form.validate_on_submit():
        with form.showing_errors():
            made = webhooks.create(actor(), form.name.data or "", form.url.data or "").secret
            form = WebhookForm(formdata=None)
    columns = [
        Column("name", _("Name"), lambda w: w.name),
        Column("host", pgettext("webhook", "Host"), webhooks.host_of),
    ]
    table = Table("webhooks", fetch_all(webhooks.listing(actor())), columns, "name")
    return table.respond("notifications/webhooks.html", form.status, form=form, made=made)


@blueprint.route("/webhooks/<id:webhook_id>", methods=["GET", "POST"])
def edit(webhook_id: int) -> ResponseReturnValue:
    webhook = webhooks.get_webhook(actor(), webhook_id)
    form = WebhookChangeForm(name=webhook.name)
    if form.validate_on_submit():
        with form.showing_errors():
            webhooks.change(actor(), webhook_id, form.name.data, form.url.data or None)
            flash(_("Saved %(name)s.", name=webhook.name), "success")
            return redirect(url_for(".index"), 303)
    context = {"form": form, "webhook": webhook, "host": webhooks.host_of(webhook)}
    return render_template("notifications/edit_webhook.html", **context), form.status


@blueprint.post("/webhooks/<id:webhook_id>/check")
def check(webhook_id: int) -> ResponseReturnValue:
    webhooks.queue_test(actor(), webhook_id)
    flash(_("A test is on its way."), "success")
    return redirect(url_for(".list_deliveries"), 303)


@blueprint.post("/webhooks/<id:webhook_id>/delete")
def delete(webhook_id: int) -> ResponseReturnValue:
    webhooks.remove(actor(), webhook_id)
    flash(_("Removed the webhook."), "success")
    return redirect(url_for(".index"), 303)


@blueprint.get("/deliveries")
def list_deliveries() -> ResponseReturnValue:
    columns = [
        Column(
            "created",
            pgettext("delivery", "Queued"),
            lambda d: d.created_at,
            Delivery.created_at,
            "moment",
        ),
        Column("to", pgettext("delivery", "To"), lambda d: d.recipient, User.username),
        Column("kind", pgettext("delivery", "About"), lambda d: d.kind, Delivery.kind),
        Column("state", _("State"), _state, Delivery.state, "state"),
        Column(
            "next", _("Next try"), lambda d: d.run_at if _is_pending(d) else None, style="moment"
        ),
        Column("error", _("Note"), lambda d: translate(d.error), Delivery.error),
    ]
    filters = [Filter("state", _("State"), Delivery.state.__eq__, choices(DeliveryState))]
    search = [User.username, Webhook.name, Delivery.kind, Delivery.error]
    query = deliveries.listing(actor())
    table = Table("deliveries", query, columns, "-created", search, filters, Delivery.id)
    return table.respond("notifications/deliveries.html", kinds=_KINDS)


@blueprint.post("/deliveries/<id:delivery_id>/retry")
def retry(delivery_id: int) -> ResponseReturnValue:
    with flashing_errors():
        deliveries.retry(actor(), delivery_id)
        flash(_("It is being tried again."), "success")
    return go_back(url_for(".list_deliveries"))


def _is_pending(delivery: Delivery) -> bool:
    return delivery.state is DeliveryState.PENDING


def _state(delivery: Delivery) -> str:
    if _is_pending(delivery) and delivery.failures:
        return "retrying"
    return "done" if delivery.state is DeliveryState.SENT else delivery.state
