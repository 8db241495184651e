"""The work of the `bookables node` commands, which run on a node and open no database."""

import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from urllib.parse import urlsplit

from bookables.errors import SetupError
from bookables.settings import Settings
from hypervisor import agent
from hypervisor.addresses import is_loopback
from hypervisor.catalog import CARD_MODELS


def identity_file(settings: Settings) -> Path:
    return settings.home / "node.json"


def check_site(url: str, *, allow_http: bool) -> str:
    """Returns the site's URL without a final slash. Raises `SetupError` if it cannot be used."""
    try:
        parts = urlsplit(url)
        host, _ = parts.hostname, parts.port
    except ValueError:
        host = None
    plain = url.isascii() and url.isprintable() and not set(" @?#") & set(url)
    if not (host and plain) or parts.scheme not in ("http", "https"):
        raise SetupError("Give the site's address, such as https://bookables.example.org.")
    if parts.scheme == "http" and not (allow_http or is_loopback(host)):
        raise SetupError("Over http, anyone on the way can read the credential. See --allow-http.")
    return url.rstrip("/")


def join(
    settings: Settings,
    site: str,
    *,
    token: str,
    fleet: str,
    name: str,
    address: str,
    libvirt: str,
    simulated: Sequence[str],
) -> None:
    """Joins this node to a fleet, and saves its credential in the home."""
    if unknown := set(simulated) - set(CARD_MODELS):
        raise SetupError(f"Cannot simulate {min(unknown)}. Choose from: {', '.join(CARD_MODELS)}.")
    if not (token.isascii() and token.isprintable()):
        raise SetupError("That is not a join token.")
    settings.make_home()
    identity = agent.Identity(site, name, libvirt, list(simulated))
    try:
        agent.join(identity, settings.home, token, fleet, address).save(identity_file(settings))
    except agent.SiteError as error:
        unknown_token = "The site does not know this join token."
        raise SetupError(unknown_token if error.status == 401 else str(error)) from None


def run(
    settings: Settings, interval: int, stopping: threading.Event, say: Callable[[str], None]
) -> bool:
    """Sends heartbeats until `stopping` is set. Returns False if the credential was revoked."""
    path = identity_file(settings)
    try:
        identity = agent.Identity.load(path)
    except FileNotFoundError:
        raise SetupError("This node has not joined a site. See `bookables node join`.") from None
    except (ValueError, TypeError):
        raise SetupError(f"{path} is damaged. Join again.") from None
    try:
        agent.run(identity, settings.home, interval, stopping, say)
    except agent.SiteError:
        return False
    return True
