"""The page that shows a desktop over RDP."""

from flask import Blueprint, render_template
from flask.typing import ResponseReturnValue

from bookables.models.templates import GuestSystem
from bookables.services.desktops import consoles, desktop_status, guest_access
from bookables.web.base.security import CONTENT_SECURITY_POLICY, actor

blueprint = Blueprint("rdp", __name__)

# IronRDP is WebAssembly, which its script fetches from a data: address inside itself.
POLICY = (
    f"{CONTENT_SECURITY_POLICY}; script-src 'self' 'wasm-unsafe-eval'; connect-src 'self' data:"
)


@blueprint.get("/desktops/<id:desktop_id>/rdp")
def show(desktop_id: int) -> ResponseReturnValue:
    desktop = consoles.get_desktop(actor(), desktop_id)
    login = guest_access.connection_info(actor(), desktop)
    is_windows = desktop.template and desktop.template.system is GuestSystem.WINDOWS
    page = render_template(
        "remote/rdp.html",
        status=desktop_status.status_of(desktop),
        account=login.user,
        password=login.password if is_windows else None,
    )
    return page, {"Content-Security-Policy": POLICY}
