"""The page with a terminal in a desktop."""

from flask import Blueprint, Response, make_response

from bookables.web.base.security import CONTENT_SECURITY_POLICY
from bookables.web.remote.ssh_pages import render_ssh_page

blueprint = Blueprint("terminal", __name__)


@blueprint.get("/desktops/<id:desktop_id>/terminal")
def show(desktop_id: int) -> Response:
    response = make_response(render_ssh_page("remote/terminal.html", desktop_id))
    # xterm.js writes its colours and sizes as inline styles. Scripts stay as restricted as ever.
    policy = f"{CONTENT_SECURITY_POLICY}; style-src 'self' 'unsafe-inline'"
    response.headers["Content-Security-Policy"] = policy
    return response
