"""The page that shows a desktop over RDP."""

from flask import Blueprint, render_template
from flask.typing import ResponseReturnValue

from bookables.core.guests import account_name
from bookables.services.desktops import consoles, desktop_status
from bookables.web.base.security import CONTENT_SECURITY_POLICY, actor

blueprint = Blueprint("rdp", __name__)

# IronRDP is WebAssembly, which its script fetches from a data: address inside itself.
POLICY = (
    f"{CONTENT_SECURITY_POLICY}; script-src 'self' 'wasm-unsafe-eval'; connect-src 'self' data:"
)


@blueprint.get("/desktops/<id:desktop_id>/rdp")
def show(desktop_id: int) -> ResponseReturnValue:
    desktop = consoles.get_desktop(actor(), desktop_id)
    page = render_template(
        "remote/rdp.html",
        status=desktop_status.status_of(desktop),
        account=account_name(desktop.owner.username),
    )
    return page, {"Content-Security-Policy": POLICY}
