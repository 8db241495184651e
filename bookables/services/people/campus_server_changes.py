"""Checks and saves an admin's changes to the settings of a campus server."""

import ssl
from dataclasses import asdict, fields, replace
from typing import Any

from bookables.core import max_lengths
from bookables.core.i18n import _, translate
from bookables.core.messages import Message
from bookables.core.text import text_problem
from bookables.db import db, writing
from bookables.errors import raise_if_invalid
from bookables.models.integrations import Integration
from bookables.models.people import User
from bookables.sealing import seal
from bookables.services.base import events, permissions, wording
from bookables.services.people import campus_limits, campus_servers, saml_key
from bookables.services.people.campus_servers import CampusServer, Kind, Problems, Provider, Saml


def change(actor: User | None, kind: type[Kind], values: dict[str, Any]) -> Kind:
    """Checks and saves the given values. Settings that are not given stay as they are."""
    permissions.require_admin(actor)
    if kind is Saml and not campus_servers.load(Saml).certificate:
        values = saml_key.generate() | values
    with writing():
        old = campus_servers.load(kind)
        new = replace(old, **values)
        if not new.uses_secret:
            new = replace(new, secret="")
        renewed = "secret" in values or not new.uses_secret
        new = replace(new, secret_lost=old.secret_lost and not renewed)
        problems = _problems(new)
        # A changed connection needs the secret again. Otherwise anyone signed in as an admin could
        # have the stored secret sent to a server of their own.
        connection_changed = any(
            getattr(old, name) != getattr(new, name) for name in kind.connection_fields
        )
        if new.secret_lost and (new.enabled or connection_changed):
            problems["secret"] = (
                translate(kind.secret_lost_message)
                if "secret" in kind.generated
                else _("The site's secret key has changed, so enter this again.")
            )
        elif connection_changed and new.secret and not renewed:
            problems["secret"] = _("The connection has changed, so enter this again.")
        raise_if_invalid(problems)
        before, after = asdict(old), asdict(new)
        changes = {k: [before[k], v] for k, v in after.items() if before[k] != v}
        for hidden in changes.keys() & {"secret", *kind.documents}:
            changes[hidden] = list(wording.HIDDEN_CHANGE)
        _store(new)
        if isinstance(new, Provider) and changes.keys() & {"allowed_domains", "allowed_groups"}:
            campus_limits.sign_out_outsiders(new.limits, actor)
        if changes:
            events.log(
                actor, Message("site_event.server_changed", server=kind.title), changes=changes
            )
        return new


def renew_saml_key(actor: User) -> Saml:
    """Replaces the site's SAML key. The provider then needs the site's metadata again."""
    permissions.require_admin(actor)
    return change(actor, Saml, saml_key.generate())


def _store(server: CampusServer) -> None:
    stored_apart = ("enabled", "secret", "secret_lost")
    settings = {name: value for name, value in asdict(server).items() if name not in stored_apart}
    row = Integration(kind=server.kind, enabled=server.enabled, settings=settings)
    # A secret that cannot be decrypted is kept, since the old secret key may be restored.
    if not server.secret_lost:
        row.sealed_secret = seal(server.secret)
    db.session.merge(row)


def _problems(server: CampusServer) -> Problems:
    found: Problems = {}
    for name in (
        f.name for f in fields(server) if f.name not in (*server.documents, *server.generated)
    ):
        if isinstance(value := getattr(server, name), str):
            needed = server.enabled and name in server.required
            found[name] = text_problem(value, max_lengths.SETTING, required=needed)
    if server.ca_certificate:
        try:
            server.tls_context()
        except (ssl.SSLError, ValueError, TypeError):
            found["ca_certificate"] = _("Paste PEM text, from -----BEGIN CERTIFICATE----- on.")
        if "PRIVATE KEY" in server.ca_certificate:
            found["ca_certificate"] = _("Paste only the certificate, without its private key.")
    return server.problems() | {name: problem for name, problem in found.items() if problem}
