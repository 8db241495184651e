"""Describes and loads the settings for the campus's mail server, directory and identity providers.

Each server has one secret. An admin can set it, but no page or API shows it again.
"""

import re
import shutil
import ssl
from dataclasses import asdict, dataclass, field
from importlib.util import find_spec
from typing import ClassVar, TypeVar
from urllib.parse import urlsplit

from bookables.core.i18n import N_, _, translate
from bookables.core.text import number_problem
from bookables.db import db
from bookables.errors import Unreachable
from bookables.models.integrations import Integration
from bookables.models.people import User
from bookables.sealing import unseal
from bookables.services.base import permissions
from bookables.services.people import campus_limits, users
from hypervisor.addresses import is_loopback

Problems = dict[str, str | None]
MAIL_SECURITY = ("starttls", "tls", "none")
MAIL_AUTHENTICATION = ("password", "oauth2")
_ATTRIBUTE = re.compile(r"[A-Za-z][A-Za-z0-9-]*")


@dataclass(frozen=True)
class CampusServer:
    """The settings that every kind of campus server has."""

    kind: ClassVar[str]
    title: ClassVar[str]
    secret_name: ClassVar[str] = "password"
    secret_lost_message: ClassVar[str]
    required: ClassVar[tuple[str, ...]]
    # These fields hold whole documents, which the event log leaves out.
    documents: ClassVar[tuple[str, ...]] = ("ca_certificate",)
    # The site fills these fields in, and nobody can set them.
    generated: ClassVar[tuple[str, ...]] = ()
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
            raise Unreachable(translate(self.secret_lost_message))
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
    secret_lost_message = N_(
        "The e-mail password cannot be read, since the site's secret key has changed. "
        "An admin must enter it again."
    )
    required = ("host", "sender", "site_url")
    connection_fields = (
        *("host", "port", "security", "ca_certificate"),
        *("authentication", "token_url"),
    )

    host: str = ""
    port: int = 587
    security: str = "starttls"
    username: str = ""
    sender: str = ""
    site_url: str = ""
    # With OAuth 2, the username is the mailbox's, and the secret is the client's.
    authentication: str = "password"
    token_url: str = ""
    client_id: str = ""
    scope: str = "https://outlook.office365.com/.default"

    @property
    def uses_oauth(self) -> bool:
        return self.authentication == "oauth2"

    @property
    def uses_secret(self) -> bool:
        return bool(self.username) or self.uses_oauth

    def problems(self) -> Problems:
        found = {
            "port": number_problem(self.port, 1, 65535),
            "site_url": url_problem(self.site_url, "https", "http"),
            "token_url": _secure_url_problem(self.token_url),
        }
        if not re.fullmatch(r"[\w.-]*|[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:]*", self.host):
            found["host"] = _("Give only a name or an address, such as smtp.example.edu.")
        if self.security not in MAIL_SECURITY:
            found["security"] = _("Choose one of: %(choices)s.", choices=", ".join(MAIL_SECURITY))
        elif self.security == "none" and self.username and not is_loopback(self.host):
            found["security"] = _("A password needs TLS, unless the mail server is localhost.")
        if self.sender and not users.is_email_address(self.sender):
            found["sender"] = _("That is not an e-mail address.")
        if not self.secret.isascii():
            found["secret"] = _("SMTP passwords must be ASCII.")
        if self.authentication not in MAIL_AUTHENTICATION:
            choices = ", ".join(MAIL_AUTHENTICATION)
            found["authentication"] = _("Choose one of: %(choices)s.", choices=choices)
        if self.enabled and self.uses_oauth:
            for name in ("username", "secret", "token_url", "client_id"):
                if not getattr(self, name):
                    found[name] = _("OAuth 2 needs this.")
        return found


@dataclass(frozen=True)
class Ldap(CampusServer):
    kind = "ldap"
    title = "LDAP"
    secret_lost_message = N_(
        "The LDAP password cannot be read, since the site's secret key has changed. "
        "An admin must enter it again."
    )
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
                found[name] = _("Give one attribute's name, such as uid.")
            if name.endswith(("_base", "_dn")) and value and not re.search("[=@\\\\]", value):
                found[name] = _("Give a distinguished name, such as ou=people,dc=example,dc=edu.")
        text = self.people_filter
        if text and not (re.fullmatch(r"\(.+=.*\)", text) and text.count("(") == text.count(")")):
            found["people_filter"] = _("Give a filter in brackets, such as (objectClass=person).")
        if self.enabled and self.bind_dn and not self.secret:
            found["secret"] = _("The search account needs its password.")
        return found


@dataclass(frozen=True)
class Provider(CampusServer):
    """An identity provider, to which the browser is sent to sign in."""

    label: str = N_("your campus account")
    allowed_domains: list[str] = field(default_factory=list)
    allowed_groups: list[str] = field(default_factory=list)

    @property
    def limits(self) -> campus_limits.Limits:
        return campus_limits.Limits(self.title, self.allowed_domains, self.allowed_groups)

    @property
    def admits_anyone(self) -> bool:
        """Whether everyone who has an account at the provider can sign in here."""
        return self.enabled and not self.limits.are_set


@dataclass(frozen=True)
class Oidc(Provider):
    kind = "oidc"
    title = "OpenID Connect"
    secret_name = "client secret"
    secret_lost_message = N_(
        "The OpenID Connect client secret cannot be read, since the site's secret key has "
        "changed. An admin must enter it again."
    )
    required = ("issuer", "client_id", "label", "username_claim")
    connection_fields = ("issuer", "ca_certificate")

    issuer: str = ""
    client_id: str = ""
    scopes: str = "openid profile email"
    username_claim: str = "preferred_username"
    groups_claim: str = "groups"

    def problems(self) -> Problems:
        found = self.limits.problems() | {"issuer": _secure_url_problem(self.issuer)}
        if not found["issuer"] and "/.well-known/" in urlsplit(self.issuer).path:
            found["issuer"] = _("Leave out /.well-known/ and what follows it.")
        if "openid" not in self.scopes.split():
            found["scopes"] = _("The scopes must include openid.")
        if self.allowed_groups and not self.groups_claim:
            found["groups_claim"] = _("A limit on groups needs this.")
        return found


@dataclass(frozen=True)
class Saml(Provider):
    """The secret is the site's own private key, and `certificate` goes with it."""

    kind = "saml"
    title = "SAML"
    secret_name = "key"
    secret_lost_message = N_(
        "The site's SAML key cannot be read, since its secret key has changed. "
        "An admin must put the former secret key back, or make a new SAML key."
    )
    required = ("site_url", "label", "username_attribute")
    documents = ("ca_certificate", "metadata", "certificate")
    generated = ("secret", "certificate")
    connection_fields = ()

    site_url: str = ""
    metadata_url: str = ""
    metadata: str = ""
    certificate: str = ""
    username_attribute: str = "eduPersonPrincipalName"
    id_attribute: str = ""
    groups_attributes: str = "isMemberOf eduPersonEntitlement eduPersonScopedAffiliation"

    @property
    def entity_id(self) -> str:
        """The site's name among providers, which is also the address of its metadata."""
        return self.site_url and f"{self.site_url.rstrip('/')}/saml/metadata"

    @property
    def reply_url(self) -> str:
        return self.site_url and f"{self.site_url.rstrip('/')}/saml/acs"

    def problems(self) -> Problems:
        found = self.limits.problems() | {
            "site_url": url_problem(self.site_url, "https", "http"),
            "metadata_url": _secure_url_problem(self.metadata_url),
            "metadata": self._metadata_problem(),
            "enabled": saml_needs() if self.enabled else None,
        }
        if self.allowed_groups and not self.groups_attributes:
            found["groups_attributes"] = _("A limit on groups needs this.")
        return found

    def _metadata_problem(self) -> str | None:
        if (self.metadata and self.metadata_url) or (
            self.enabled and not (self.metadata or self.metadata_url)
        ):
            return _("Give either the address of the provider's metadata, or its text.")
        if not self.metadata or saml_needs():
            return None
        from bookables.services.people import saml_metadata

        try:
            # Metadata that has expired must not stop an admin from turning SAML off.
            saml_metadata.provider_in(self.metadata, check_date=self.enabled)
        except Unreachable as error:
            return str(error)
        return None


Kind = TypeVar("Kind", bound=CampusServer)
KINDS: dict[str, type[CampusServer]] = {kind.kind: kind for kind in (Mail, Ldap, Oidc, Saml)}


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


def saml_needs() -> str | None:
    """Returns what must be installed for SAML to work, or None if nothing is missing."""
    if find_spec("saml2") and shutil.which("xmlsec1"):
        return None
    return _(
        "SAML needs the Python package bookables[saml] and the program xmlsec1. "
        "Install both on the web server, and restart it."
    )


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
        return _("Give an address such as %(scheme)s://server.example.edu.", scheme=schemes[0])
    return _("Leave the name and password out of the address.") if "@" in parts.netloc else None


def _secure_url_problem(url: str) -> str | None:
    if (problem := url_problem(url, "https", "http")) or not url:
        return problem
    parts = urlsplit(url)
    if parts.scheme == "http" and not is_loopback(parts.hostname or ""):
        return _("Use https, unless the provider is on localhost.")
    return None
