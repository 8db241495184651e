"""Gives other pages the links that open a desktop."""

from dataclasses import dataclass

from flask import Blueprint, url_for

from bookables.core.i18n import translate
from bookables.core.web_apps import AppKind
from bookables.models.desktops import Desktop
from bookables.services.remote import connection_methods
from bookables.services.remote.connection_methods import ConnectionMethod, MethodKind
from bookables.web.remote.app_frames import domain_problem

blueprint = Blueprint("connection_links", __name__)

_ENDPOINTS_AND_ICONS = {
    MethodKind.APP: ("apps.show", "app-window"),
    MethodKind.RDP: ("rdp.show", "brand-windows"),
    MethodKind.TERMINAL: ("terminal.show", "terminal-2"),
    MethodKind.FILES: ("files.show", "folder"),
    MethodKind.CONSOLE: ("desktops.console", "device-desktop-cog"),
}
_APP_ICONS = {AppKind.SELKIES: "device-desktop", AppKind.JUPYTER: "notebook"}


@dataclass(frozen=True)
class Link:
    name: str
    url: str
    icon: str


@blueprint.app_template_global()
def connection_links(desktop: Desktop) -> list[Link]:
    return [_link(desktop, method) for method in connection_methods.methods_of(desktop)]


@blueprint.app_template_global()
def best_link(desktop: Desktop) -> Link:
    """Returns where Open and Start now lead."""
    return _link(desktop, connection_methods.best_method(desktop, apps_work=not domain_problem()))


def _link(desktop: Desktop, method: ConnectionMethod) -> Link:
    endpoint, icon = _ENDPOINTS_AND_ICONS[method.kind]
    if app := method.app:
        url = url_for(endpoint, desktop_id=desktop.id, port=app.port)
        return Link(method.name, url, _APP_ICONS.get(app.kind, icon))
    return Link(translate(method.name), url_for(endpoint, desktop_id=desktop.id), icon)
