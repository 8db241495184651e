"""Gives each web app of each desktop an origin of its own, under the admin's apps domain.

A guest's pages are its user's code. Browsers keep origins apart, so those pages can read neither
the site nor another desktop.
"""

import hashlib
import re
from dataclasses import dataclass

from bookables.core.i18n import _
from bookables.errors import SetupError
from bookables.services.remote.access import Guest
from bookables.settings import Settings

_LABEL = re.compile(r"([0-9]{1,10})-([0-9]{1,5})(-watch)?-([0-9a-f]{12})")
_SITE_URL = re.compile(r"(https?)://([\w.-]+|\[[0-9a-f:]+\])(:[0-9]+|)", re.ASCII)
_LOOPBACK = ("localhost", "127.0.0.1", "[::1]")


@dataclass(frozen=True)
class AppOrigin:
    desktop_id: int
    port: int
    # Someone who only watches gets another origin, whose cookie never gives more than that.
    watching: bool
    # Browsers keep an origin's data and caches. This keeps them from a later desktop with the same
    # id, as after a restore.
    tag: str

    @classmethod
    def of(cls, guest: Guest, port: int, *, watching: bool) -> "AppOrigin":
        tag = hashlib.sha256(guest.uuid.encode()).hexdigest()[:12]
        return cls(guest.desktop_id, port, watching, tag)

    @classmethod
    def read(cls, label: str) -> "AppOrigin | None":
        found = _LABEL.fullmatch(label)
        return cls(int(found[1]), int(found[2]), bool(found[3]), found[4]) if found else None

    @property
    def label(self) -> str:
        """The first part of its host name."""
        return f"{self.desktop_id}-{self.port}{'-watch' if self.watching else ''}-{self.tag}"

    def url(self, settings: Settings, site_url: str) -> str:
        """Returns its address. The scheme and the port are those of the site's address."""
        scheme, _host, port = _parts_of(site_url)
        return f"{scheme}://{self.label}.{settings.apps_domain}{port}"


def label_in(settings: Settings, host: str) -> str | None:
    """Returns what a Host header has in front of the apps domain, or None for any other host."""
    name, suffix = host.lower().partition(":")[0].rstrip("."), f".{settings.apps_domain}"
    return name.removesuffix(suffix) if settings.apps_domain and name.endswith(suffix) else None


def require_usable_domain(settings: Settings, site_url: str) -> None:
    """Raises `SetupError` unless a browser that has the site at this address can open apps."""
    scheme, host, _port = _parts_of(site_url)
    if not settings.apps_domain:
        raise SetupError(
            _(
                "An admin must give web apps a domain: set BOOKABLES_APPS_DOMAIN, and point "
                "every name under it at this site."
            )
        )
    if is_local(settings):
        if host not in _LOOPBACK and not host.endswith(".localhost"):
            raise SetupError(
                _(
                    "Web apps open only on the site's own computer, at localhost. For other "
                    "computers, an admin must set BOOKABLES_APPS_DOMAIN to a real domain."
                )
            )
    elif scheme != "https":
        raise SetupError(_("Web apps need HTTPS. An admin must serve this site over it."))


def is_local(settings: Settings) -> bool:
    """Tells whether browsers take the apps domain for their own computer, and trust plain HTTP."""
    return settings.apps_domain.rpartition(".")[2] == "localhost"


def _parts_of(site_url: str) -> tuple[str, str, str]:
    """Returns the scheme, the host, and the port with its colon. They end up in headers."""
    if found := _SITE_URL.fullmatch(site_url):
        return found[1], found[2], found[3]
    raise SetupError(_("Web apps cannot be opened from this address of the site."))
