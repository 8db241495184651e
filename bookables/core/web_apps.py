"""The web apps that a template's guests serve."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from bookables.core import max_lengths
from bookables.core.i18n import _
from bookables.core.text import number_problem, text_problem

MOST_APPS = 12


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

    @classmethod
    def of(cls, fields: Mapping[str, Any]) -> "WebApp":
        """Reads an app as the database, the API and the site file give it."""
        return cls(fields["name"], fields["port"], AppKind(fields.get("kind", AppKind.WEB)))

    def __str__(self) -> str:
        return f"{self.name} ({self.kind}, port {self.port})"


def app_on_port(apps: Sequence[WebApp], port: int) -> WebApp | None:
    return next((app for app in apps if app.port == port), None)


def streamed_desktop(apps: Sequence[WebApp]) -> WebApp | None:
    return next((app for app in apps if app.kind is AppKind.SELKIES), None)


TINY_GUEST_APP = WebApp("Status page", 80, AppKind.BASIC)


def apps_problem(apps: Sequence[WebApp]) -> str | None:
    """Says what is wrong with a template's list of apps, or returns None if it is acceptable."""
    if len(apps) > MOST_APPS:
        return _("List at most %(most_apps)s apps.", most_apps=MOST_APPS)
    for number, app in enumerate(apps, 1):
        if problem := text_problem(app.name, max_lengths.NAME):
            return _("The name of app %(number)s: %(problem)s", number=number, problem=problem)
        if problem := number_problem(app.port, 1, 65535):
            return _("The port of %(app)s: %(problem)s", app=app.name, problem=problem)
        for earlier in apps[: number - 1]:
            if earlier.port == app.port:
                return _(
                    "%(earlier)s and %(app)s have the same port.",
                    earlier=earlier.name,
                    app=app.name,
                )
            if earlier.name == app.name:
                return _("Two apps are named %(app)s.", app=app.name)
    return None
