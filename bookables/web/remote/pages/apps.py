"""The page that waits for a desktop's web app, and then shows it."""

from flask import Blueprint, render_template, request

from bookables.core.i18n import _
from bookables.core.web_apps import app_on_port
from bookables.errors import NotFound
from bookables.services.desktops import consoles, desktop_status
from bookables.services.remote import access
from bookables.web.base.security import actor
from bookables.web.remote.app_frames import allow_app_frame

blueprint = Blueprint("apps", __name__)


@blueprint.get("/desktops/<id:desktop_id>/apps/<id:port>")
def show(desktop_id: int, port: int) -> str:
    """With `?tab`, the app takes the place of this page instead of being framed by it."""
    desktop = consoles.get_desktop(actor(), desktop_id)
    app = app_on_port(access.apps_of(desktop), port)
    if app is None:
        raise NotFound(_("The desktop has no such app."))
    return render_template(
        "remote/app.html",
        status=desktop_status.status_of(desktop),
        app=app,
        problem=allow_app_frame(),
        own_tab="tab" in request.args,
    )
