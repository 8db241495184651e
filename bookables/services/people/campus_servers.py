"""Stores and checks the settings for the campus's mail, LDAP and OpenID Connect servers.

Each server has one secret. An admin can set it, but no page or API shows it again.
"""

import re
import ssl
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, ClassVar, TypeVar
from urllib.parse import urlsplit

from bookables.core import max_lengths
from bookables.core.messages import Message
from bookables.core.text import number_problem, text_problem
from bookables.db import db, writing
from bookables.errors import Unreachable, raise_if_invalid
from bookables.models.integrations import Integration
from bookables.models.people import User
from bookables.sealing import seal, unseal
from bookables.services.base import events, permissions
from bookables.services.people import users
from hypervisor.addresses import is_loopback

Problems = dict[str, str | None]
MAIL_SECURITY = ("starttls", "tls", "none")
_ATTRIBUTE = re.compile(r"[A-Za-z][A-Za-z0-9-]*")


@dataclass(frozen=True)
class CampusServer:
    """The settings that every kind of campus server has."""

    kind: ClassVar[str]
    title: ClassVar[str]
    secret_name: ClassVar[str] = "password"
    required: ClassVar[tuple[str, ...]]
    # These fields decide where the secret is sent, and how well it is protected on the way.
    connection_fields: ClassVar[tuple[str, ...]]

    enabled: bool = False
    secret: str = field(default="", repr=False)
    # This is true if the stored secret was encrypted with a key that the site no longer has.
    secret_lost: bool = False
    # A server whose certificate authority the system does not trust needs this, in PEM format.
    ca_certificate: str = ""

    @property
    def has_secret(self) -> bool:
        return bool(self.secret)

    @property
    def uses_secret(self) -> bool:
        return True

    def readable_secret(self) -> str:
        """Returns the secret, or raises `Unreachable` if it can no longer be decrypted."""
        if self.secret_lost:
            raise Unreachable(
                f"The {self.title} {self.secret_name} cannot be read, since the site's secret key "
                "has changed. An admin must enter it again."
            )
        return self.secret

    def problems(self) -> Problems:
        """Returns a message, or None, for each field that this kind of server checks itself."""
        raise NotImplementedError

    def tls_context(self) -> ssl.SSLContext:
        context = ssl.create_default_context()
        if self.ca_certificate:
            context.load_verify_locations(cadata=self.ca_certificate)
        return context


@dataclass(frozen=True)
class Mail(CampusServer):
    kind = "mail"
    title = "e-mail"
    required = ("host", "sender", "site_url")
    connection_fields = ("host", "port", "security", "ca_certificate")

    host: str = ""
    port: int = 587
    security: str = "starttls"
    username: str = ""
    sender: str = ""
    site_url: str = ""

    @property
    def uses_secret(self) -> bool:
        return bool(self.username)

    def problems(self) -> Problems:
        found = {
            "port": number_problem(self.port, 1, 65535),
            "site_url": url_problem(self.site_url, "https", "http"),
        }
        if not re.fullmatch(r"[\w.-]*|[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:]*", self.host):
            found["host"] = "Give only a name or an address, such as smtp.example.edu."
        if self.security not in MAIL_SECURITY:
            found["security"] = f"Choose one of: {', '.join(MAIL_SECURITY)}."
        elif self.security == "none" and self.username and not is_loopback(self.host):
            found["security"] = "A password needs TLS, unless the mail server is localhost."
        if self.sender and not users.is_email_address(self.sender):
            found["sender"] = "That is not an e-mail address."
        if not self.secret.isascii():
            found["secret"] = "SMTP passwords must be ASCII."
        return found


@dataclass(frozen=True)
class Ldap(CampusServer):
    kind = "ldap"
    title = "LDAP"
    required = ("url", "people_base", "username_attribute", "id_attribute")
    connection_fields = ("url", "start_tls", "ca_certificate")

    url: str = ""
    start_tls: bool = True
    bind_dn: str = ""
    people_base: str = ""
    people_filter: str = "(objectClass=person)"
    groups_base: str = ""
    username_attribute: str = "uid"
    id_attribute: str = "entryUUID"
    name_attribute: str = "cn"
    email_attribute: str = "mail"

    @property
    def uses_secret(self) -> bool:
        return bool(self.bind_dn)

    def problems(self) -> Problems:
        found = {"url": url_problem(self.url, "ldaps", "ldap")}
        for name, value in asdict(self).items():
            if name.endswith("_attribute") and value and not _ATTRIBUTE.fullmatch(value):
                found[name] = "Give one attribute's name, such as uid."
            if name.endswith(("_base", "_dn")) and value and not re.search("[=@\\\\]", value):
                found[name] = "Give a distinguished name, such as ou=people,dc=example,dc=edu."
        text = self.people_filter
        if text and not (re.fullmatch(r"\(.+=.*\)", text) and text.count("(") == text.count(")")):
            found["people_filter"] = "Give a filter in brackets, such as (objectClass=person)."
        if self.enabled and self.bind_dn and not self.secret:
            found["secret"] = "The search account needs its password."
        return found


@dataclass(frozen=True)
class Oidc(CampusServer):
    kind = "oidc"
    title = "OpenID Connect"
    secret_name = "client secret"
    required = ("issuer", "client_id", "label", "username_claim")
    connection_fields = ("issuer", "ca_certificate")

    issuer: str = ""
    client_id: str = ""
    label: str = "your campus account"
    scopes: str = "openid profile email"
    username_claim: str = "preferred_username"
    groups_claim: str = "groups"

    def problems(self) -> Problems:
        problem = url_problem(self.issuer, "https", "http")
        if not problem and self.issuer:
            parts = urlsplit(self.issuer)
            if parts.scheme == "http" and not is_loopback(parts.hostname or ""):
                problem = "Use https, unless the provider is on localhost."
            elif "/.well-known/" in parts.path:
                problem = "Leave out /.well-known/ and what follows it."
        scopes = None if "openid" in self.scopes.split() else "The scopes must include openid."
        return {"issuer": problem, "scopes": scopes}


Kind = TypeVar("Kind", bound=CampusServer)
KINDS: dict[str, type[CampusServer]] = {kind.kind: kind for kind in (Mail, Ldap, Oidc)}


def load(kind: type[Kind]) -> Kind:
    """Returns the stored settings, or the defaults if there are none. It checks no permission."""
    if (row := db.session.get(Integration, kind.kind)) is None:
        return kind()
    secret = unseal(row.sealed_secret)
    return kind(row.enabled, secret or "", secret_lost=secret is None, **row.settings)


def read(actor: User, kind: type[Kind]) -> Kind:
    """Returns the settings to an admin, and refuses anyone else."""
    permissions.require_admin(actor)
    return load(kind)


def change(actor: User | None, kind: type[Kind], values: dict[str, Any]) -> Kind:
    """Checks and saves the given values. Settings that are not given stay as they are."""
    with writing():
        permissions.require_admin(actor)
        old = load(kind)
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
            problems["secret"] = "The site's secret key has changed, so enter this again."
        elif connection_changed and new.secret and not renewed:
            problems["secret"] = "The connection has changed, so enter this again."
        raise_if_invalid(problems)
        before, after = asdict(old), asdict(new)
        changes = {k: [before[k], v] for k, v in after.items() if before[k] != v}
        for hidden in changes.keys() & {"secret", "ca_certificate"}:
            changes[hidden] = ["(hidden)", "(changed)"]
        _store(new)
        if changes:
            events.log(
                actor, Message("site_event.server_changed", server=kind.title), changes=changes
            )
        return new


def url_problem(url: str, *schemes: str) -> str | None:
    if not url:
        return None
    try:
        parts = urlsplit(url)
        host = (parts.hostname or "").encode("idna")
        usable = parts.scheme in schemes and host and parts.port != 0 and " " not in url
    except ValueError:
        usable = False
    if not usable:
        return f"Give an address such as {schemes[0]}://server.example.edu."
    return "Leave the name and password out of the address." if "@" in parts.netloc else None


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
    for name in (f.name for f in fields(server) if f.name != "ca_certificate"):
        if isinstance(value := getattr(server, name), str):
            needed = server.enabled and name in server.required
            found[name] = text_problem(value, max_lengths.SETTING, required=needed)
    if server.ca_certificate:
        try:
            server.tls_context()
        except (ssl.SSLError, ValueError, TypeError):
            found["ca_certificate"] = "Paste PEM text, from -----BEGIN CERTIFICATE----- on."
        if "PRIVATE KEY" in server.ca_certificate:
            found["ca_certificate"] = "Paste only the certificate, without its private key."
    return server.problems() | {name: problem for name, problem in found.items() if problem}
