"""Checks and re-encrypts the secrets that are stored encrypted in the database."""

from collections.abc import Iterator

from sqlalchemy import select

from bookables.db import db, fetch_all, require_writing
from bookables.models.courses import JoinLink
from bookables.models.deliveries import Webhook
from bookables.models.desktops import Desktop
from bookables.models.integrations import Integration
from bookables.models.site import Site
from bookables.sealing import seal, unseal
from bookables.services.people import campus_servers

_COLUMNS = (
    Integration.sealed_secret,
    Webhook.sealed_url,
    Webhook.sealed_secret,
    Desktop.sealed_guest_password,
    Desktop.sealed_guest_secret,
    Site.sealed_ssh_host_key,
    JoinLink.sealed_secret,
)


def undecryptable() -> Iterator[str]:
    """Yields the name of each secret in use that the site's secret key cannot decrypt."""
    for server in map(campus_servers.load, campus_servers.KINDS.values()):
        if server.enabled and server.secret_lost:
            yield f"the {server.title} {server.secret_name}"
    for webhook in fetch_all(select(Webhook).order_by(Webhook.id)):
        if webhook.secret is None:
            yield f"the webhook “{webhook.name}”"


def reseal(former_key: str) -> None:
    """Encrypts with the site's own key each secret that was encrypted with `former_key`."""
    require_writing()
    for column in _COLUMNS:
        for row in db.session.scalars(select(column.class_)):
            if text := unseal(getattr(row, column.key), former_key):
                setattr(row, column.key, seal(text))
