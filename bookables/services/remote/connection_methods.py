"""The ways in which a browser can connect to a desktop, and which of them Open takes."""

from dataclasses import dataclass
from enum import StrEnum

from bookables.core.i18n import N_
from bookables.core.web_apps import AppKind, WebApp
from bookables.models.desktops import Desktop
from bookables.models.templates import GuestSystem
from bookables.services.remote.access import apps_of
from bookables.services.storage import guest_reach


class MethodKind(StrEnum):
    APP = "app"
    RDP = "rdp"
    TERMINAL = "terminal"
    FILES = "files"
    CONSOLE = "console"


@dataclass(frozen=True)
class ConnectionMethod:
    kind: MethodKind
    name: str
    app: WebApp | None = None


RDP = ConnectionMethod(MethodKind.RDP, N_("Remote Desktop"))
TERMINAL = ConnectionMethod(MethodKind.TERMINAL, N_("Terminal"))
FILES = ConnectionMethod(MethodKind.FILES, N_("Files"))
CONSOLE = ConnectionMethod(MethodKind.CONSOLE, N_("Console"))


def methods_of(desktop: Desktop) -> list[ConnectionMethod]:
    """Returns the methods that are worth offering. All but the console need a network."""
    template = desktop.template
    if guest_reach.why_no_network(desktop):
        return [CONSOLE]
    apps = [ConnectionMethod(MethodKind.APP, app.name, app) for app in apps_of(desktop)]
    # Nothing is known about the guest of an adopted domain, so it may be Windows too.
    is_linux = template and template.system in (GuestSystem.LINUX, GuestSystem.TINY)
    return [*apps, *([] if is_linux else [RDP]), TERMINAL, FILES, CONSOLE]


def best_method(desktop: Desktop, *, apps_work: bool) -> ConnectionMethod:
    """Returns the best method that the template is known to have.

    Without a sign of anything better, that is the console, since it shows any guest's screen.
    """
    # An installer, and a system that has no template yet, are set up on the console.
    if desktop.is_standalone and any(desktop.disc_ids):
        return CONSOLE
    methods = methods_of(desktop)
    system = desktop.template.system if desktop.template else None
    apps = {each.app.kind: each for each in reversed(methods) if each.app and apps_work}
    best_first = (
        apps.get(AppKind.SELKIES),
        RDP if system is GuestSystem.WINDOWS else None,
        apps.get(AppKind.JUPYTER),
        TERMINAL if system is GuestSystem.TINY else None,
    )
    return next((each for each in best_first if each and each in methods), CONSOLE)
