"""Lets a page of the site show a desktop's web app in a frame."""

from flask import Response, after_this_request, request

from bookables.errors import SetupError
from bookables.services.remote import app_origins
from bookables.settings import current_settings
from bookables.web.base.security import CONTENT_SECURITY_POLICY


def domain_problem() -> str | None:
    """Says what an admin must do before this request's browser can open apps, if anything."""
    try:
        app_origins.require_usable_domain(current_settings(), request.host_url.rstrip("/"))
    except SetupError as error:
        return str(error)
    return None


def allow_app_frame() -> str | None:
    """Adds the apps domain to this page's policy, or returns what an admin must do first."""
    if problem := domain_problem():
        return problem

    @after_this_request
    def allow(response: Response) -> Response:
        frames = f"frame-src *.{current_settings().apps_domain}:*"
        response.headers["Content-Security-Policy"] = f"{CONTENT_SECURITY_POLICY}; {frames}"
        return response

    return None
