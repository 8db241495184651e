"""Sessions, CSRF protection and the headers that every response carries."""

import hashlib
from dataclasses import dataclass
from typing import Any

from flask import Flask, Response, abort, g, redirect, request, url_for
from flask.sessions import SecureCookieSessionInterface, SessionMixin
from flask.typing import ResponseReturnValue
from flask_login import LoginManager, UserMixin, current_user
from flask_wtf.csrf import CSRFProtect
from werkzeug.routing import BaseConverter

from bookables.core.i18n import _
from bookables.core.text import MAX_INTEGER, is_plain
from bookables.models.people import User
from bookables.services.base import uploads
from bookables.services.people import credentials
from bookables.settings import Settings, current_settings
from bookables.web.base import unsent_forms
from bookables.web.base.rate_limit import count_request

LARGEST_BODY = 1024 * 1024
# Every other page needs a signed-in person. The API checks its own tokens.
PUBLIC_ENDPOINTS = frozenset(
    {
        "static",
        "auth.sign_in",
        "auth.go_to_provider",
        "auth.come_back",
        "saml.start",
        "saml.receive",
        "saml.metadata",
        "passwords.forgot",
        "passwords.choose",
        "language.choose",
        "feeds.read",
        "status.healthz",
        "status.readyz",
        "status.prometheus",
        "openapi.spec",
    }
)
# These endpoints accept a file, so their requests may be larger than LARGEST_BODY.
UPLOAD_ENDPOINTS = frozenset(
    {
        "roster.upload",
        "class_members.upload",
        "api_class_members.add_from_list",
        "closed_days.upload",
        "api_roster.import_roster",
        "api_calendars.import_closed_days",
    }
)
CONTENT_SECURITY_POLICY = (
    "default-src 'self'; img-src 'self' data:; object-src 'none'; base-uri 'none'; "
    "form-action 'self'; frame-ancestors 'none'"
)

csrf = CSRFProtect()


@dataclass
class SignedInUser(UserMixin):  # type: ignore[misc]
    """A user as Flask-Login sees them.

    The cookie holds the secret of a sign-in instead of the user's id, so that it can be revoked.
    """

    user: User
    secret: str

    def get_id(self) -> str:
        return self.secret


class _IdConverter(BaseConverter):
    """Reads `<id:name>` in a route, capped at the largest integer that the database stores."""

    regex = "[0-9]{1,10}"

    def to_python(self, value: str) -> int:
        return min(int(value), MAX_INTEGER)


class _SessionCookies(SecureCookieSessionInterface):
    def get_cookie_name(self, app: Flask) -> str:
        """Adds the prefix that stops a guest's page on a sibling domain from setting the cookie."""
        is_exposed = request.is_secure and current_settings().apps_domain
        return f"{'__Host-' if is_exposed else ''}{super().get_cookie_name(app)}"

    def get_cookie_secure(self, app: Flask) -> bool:
        """Marks the session cookie as secure whenever the request came over HTTPS."""
        return request.is_secure

    def should_set_cookie(self, app: Flask, session: SessionMixin) -> bool:
        """Leaves the cookie alone when a page refreshes itself.

        The refresh would otherwise use up the messages that are meant for another tab's next page.
        """
        return "X-Refresh" not in request.headers and super().should_set_cookie(app, session)


def actor() -> User:
    """Returns the user who makes this request, whether by token or by session cookie."""
    user: User = g.get("token_user") or current_user.user
    return user


def is_api() -> bool:
    return request.path.startswith("/api/")


def install(app: Flask, settings: Settings) -> None:
    secret = settings.secret_key()
    app.config.update(
        SECRET_KEY=secret,
        # Cookies ignore ports, so two sites on one server need different cookie names.
        SESSION_COOKIE_NAME=f"bookables-{hashlib.sha256(secret.encode()).hexdigest()[:8]}",
        SESSION_COOKIE_SAMESITE="Lax",
        # CSRF tokens do not expire, since a console stays open for longer than the default hour.
        WTF_CSRF_TIME_LIMIT=None,
        MAX_CONTENT_LENGTH=LARGEST_BODY,
    )
    app.session_interface = _SessionCookies()
    app.url_map.converters["id"] = _IdConverter
    logins = LoginManager(app)
    logins.session_protection = None
    logins.user_loader(_load_signed_in_user)
    app.before_request(_check_request)
    csrf.init_app(app)
    app.after_request(_add_headers)


def _load_signed_in_user(secret: str) -> SignedInUser | None:
    user = credentials.user_of_session(secret)
    return SignedInUser(user, secret) if user else None


def _check_request() -> ResponseReturnValue | None:
    """Checks each request's address and size, and sends visitors to the sign-in page."""
    values: list[Any] = [*(request.view_args or {}).values(), *request.args.values()]
    if not all(is_plain(value) for value in values if isinstance(value, str)):
        abort(422, _("The address holds a control character."))
    if request.endpoint in UPLOAD_ENDPOINTS:
        request.max_content_length = uploads.MAX_FILE_BYTES + LARGEST_BODY
        if (request.content_length or 0) > request.max_content_length:
            abort(413, uploads.TOO_LARGE)
    if request.endpoint in PUBLIC_ENDPOINTS or is_api():
        return None
    if current_user.is_authenticated:
        count_request(current_user.user)
        return None
    if request.headers.get("HX-Request"):
        return "", 401, {"HX-Refresh": "true"}
    if unsent_forms.is_from_own_page() and request.endpoint != "auth.sign_out":
        raise unsent_forms.SignInEnded
    back = request.script_root + request.full_path.rstrip("?") if request.method == "GET" else None
    return redirect(url_for("auth.sign_in", next=None if back == "/" else back))


def _add_headers(response: Response) -> Response:
    # A page that needs more than this policy allows sets its own.
    response.headers.setdefault("Content-Security-Policy", CONTENT_SECURITY_POLICY)
    response.headers["X-Content-Type-Options"] = "nosniff"
    response.headers["Referrer-Policy"] = "same-origin"
    if request.endpoint != "static":
        response.headers["Cache-Control"] = "no-store"
    return response
