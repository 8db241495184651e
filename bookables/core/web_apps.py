"""The web apps that a template's guests serve."""

from dataclasses import dataclass
from enum import StrEnum


class AppKind(StrEnum):
    """What an app is, which decides how the site signs in to it and shows it."""

    # The site sends no credentials, so the app must ask for its own.
    WEB = "web"
    # The site sends the desktop's app token as Jupyter's token.
    JUPYTER = "jupyter"
    # A streamed desktop. The site signs in as the guest's account, with the app token as password.
    SELKIES = "selkies"
    # The site signs in as it does to Selkies, with HTTP Basic authentication.
    BASIC = "basic"


@dataclass(frozen=True)
class WebApp:
    name: str
    port: int
    kind: AppKind = AppKind.WEB
