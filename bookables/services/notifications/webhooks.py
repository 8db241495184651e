"""Posts the admins' alerts to other systems, signed as the Standard Webhooks spec describes."""

import base64
import hmac
import json
import secrets
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from sqlalchemy import Select, select

from bookables import clock
from bookables.core import max_lengths
from bookables.core.i18n import N_, _, translate
from bookables.core.messages import Message, to_json
from bookables.core.text import text_problem
from bookables.db import db, writing
from bookables.errors import NotFound, Unreachable, raise_if_invalid
from bookables.models.deliveries import Delivery, Webhook
from bookables.models.people import User
from bookables.sealing import seal
from bookables.services.base import events, outbox, permissions, wording
from bookables.services.base.site import get_site
from bookables.services.people import campus_servers
from hypervisor import network_errors

TIMEOUT_SECONDS = 10
_SECRET_PREFIX = "whsec_"
_KEY_CHANGED = N_("The site's secret key has changed. Remove this webhook, and enter it again.")


@dataclass(frozen=True)
class Call:
    """Everything that is needed to post one delivery, so that posting reads no database row."""

    url: str = field(repr=False)
    secret: str = field(repr=False)
    # The id is the same at every attempt, so that the receiver can drop duplicates.
    id: str
    body: bytes


def listing(actor: User) -> Select[Webhook]:
    permissions.require_admin(actor)
    return select(Webhook)


def host_of(webhook: Webhook) -> str:
    """Returns the host name and port, which are safe to show. The rest of a URL may be secret."""
    return urlsplit(url).netloc if (url := webhook.url) else translate(_KEY_CHANGED)


def create(actor: User, name: str, url: str) -> Webhook:
    with writing():
        permissions.require_admin(actor)
        raise_if_invalid({"name": text_problem(name, max_lengths.NAME), "url": _url_problem(url)})
        secret = _SECRET_PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()
        webhook = Webhook(name=name, sealed_url=seal(url), sealed_secret=seal(secret))
        db.session.add(webhook)
        events.log(actor, Message("site_event.webhook_added", name=name, host=host_of(webhook)))
        return webhook


def change(
    actor: User, webhook_id: int, name: str | None = None, url: str | None = None
) -> Webhook:
    """Gives a webhook another name or address. It keeps its signing secret."""
    with writing():
        webhook = get_webhook(actor, webhook_id)
        name = webhook.name if name is None else name
        url_problem = None if url is None else _url_problem(url)
        raise_if_invalid({"name": text_problem(name, max_lengths.NAME), "url": url_problem})
        changes = events.assign(webhook, {"name": name})
        if url is not None and url != webhook.url:
            changes["host"] = [urlsplit(webhook.url or "").netloc, urlsplit(url).netloc]
            webhook.sealed_url = seal(url)
        if changes:
            events.log(actor, Message("site_event.webhook_changed", name=name), changes=changes)
        return webhook


def _url_problem(url: str) -> str | None:
    problem = text_problem(url, max_lengths.WEBHOOK_URL)
    return problem or campus_servers.url_problem(url, "https", "http")


def remove(actor: User, webhook_id: int) -> None:
    with writing():
        webhook = get_webhook(actor, webhook_id)
        events.log(actor, Message("site_event.webhook_removed", name=webhook.name))
        db.session.delete(webhook)


def queue_test(actor: User, webhook_id: int) -> Delivery:
    with writing():
        message = Message("mail.webhook_test", name=actor.display_name)
        return outbox.add(outbox.TEST, webhook=get_webhook(actor, webhook_id), message=message)


def call_for(webhook: Webhook, delivery: Delivery) -> Call:
    url, secret = webhook.url, webhook.secret
    if not (url and secret):
        raise Unreachable(_KEY_CHANGED)
    zone = get_site().zone
    text = wording.text_of(delivery, zone)
    body = {
        "type": f"alert.{delivery.kind}",
        "timestamp": delivery.created_at.isoformat(timespec="seconds"),
        # Chat services display this field, and treat &, < and > as markup.
        "text": text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;"),
        "data": {
            "text": text,
            "booking_id": delivery.booking_id,
            "timezone": zone.key,
            "message": to_json(delivery.message),
        },
    }
    name = f"msg_{get_site().key}_{delivery.id}"
    return Call(url, secret, name, json.dumps(body).encode())


def post(call: Call) -> int:
    """Posts the call and returns the HTTP status. It follows no redirect, and reads no body."""
    import requests

    moment = str(int(clock.real_now().timestamp()))
    key = base64.b64decode(call.secret.removeprefix(_SECRET_PREFIX))
    signature = hmac.digest(key, f"{call.id}.{moment}.".encode() + call.body, "sha256")
    headers = {
        "Content-Type": "application/json",
        "User-Agent": "Bookables",
        "Webhook-Id": call.id,
        "Webhook-Timestamp": moment,
        "Webhook-Signature": f"v1,{base64.b64encode(signature).decode()}",
    }
    # The errors of `requests` quote the whole URL, which may be secret, so they are replaced.
    try:
        with requests.post(
            call.url,
            call.body,
            headers=headers,
            timeout=TIMEOUT_SECONDS,
            allow_redirects=False,
            stream=True,
        ) as answer:
            return answer.status_code
    except requests.Timeout:
        raise Unreachable(f"No answer came within {TIMEOUT_SECONDS} seconds.") from None
    except (OSError, ValueError) as error:
        cause = network_errors.explain(error)
        raise Unreachable(f"Cannot connect to the server. {cause}") from None


def get_webhook(actor: User, webhook_id: int) -> Webhook:
    if webhook := db.session.scalar(listing(actor).filter_by(id=webhook_id)):
        return webhook
    raise NotFound(_("There is no such webhook."))
