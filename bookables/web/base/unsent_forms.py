"""Keeps what was typed in a form that cannot be accepted yet, and offers to send it again.

This happens when a page is older than the browser's sign-in, or the sign-in has ended.
"""

import json
from dataclasses import dataclass
from urllib.parse import urlsplit

from flask import current_app, render_template, request
from itsdangerous import BadData, URLSafeSerializer
from werkzeug import Response

# A password is never written into a page, so it must be typed again.
_SECRET_FIELDS = frozenset({"password", "current", "again", "secret"})
_HIDDEN_FIELDS = frozenset({"form_id", "reviewed", "editing"})


class SignInEnded(Exception):
    """A form was posted by someone who is no longer signed in. The sign-in page answers this."""


@dataclass(frozen=True)
class UnsentForm:
    action: str
    fields: list[tuple[str, str]]
    # Whether the form had a password or a file, which is not kept.
    is_partial: bool

    @classmethod
    def of_request(cls) -> "UnsentForm":
        sent = [pair for pair in request.form.items(multi=True) if pair[0] != "csrf_token"]
        kept = [(name, value) for name, value in sent if not (name in _SECRET_FIELDS and value)]
        action = request.script_root + request.full_path.rstrip("?")
        return cls(action, kept, len(kept) < len(sent) or bool(request.files))

    @classmethod
    def load(cls, signed: str) -> "UnsentForm | None":
        """Reads what `signed` returned. Returns None for anything else."""
        try:
            return cls(*_serializer().loads(signed))
        except BadData:
            return None

    @property
    def signed(self) -> str:
        """The form as one value, which the sign-in page carries in a hidden field."""
        return _serializer().dumps([self.action, self.fields, self.is_partial])

    @property
    def typed(self) -> list[tuple[str, str]]:
        """The values that are worth showing to the person."""
        return [(name, text) for name, text in self.fields if text and name not in _HIDDEN_FIELDS]


def _serializer() -> URLSafeSerializer:
    return URLSafeSerializer(current_app.config["SECRET_KEY"], "unsent form", json)


def is_from_own_page() -> bool:
    """Tells whether the request is a form that a page of this site posted without a script.

    No other request is offered again, since another site could have made it up.
    """
    try:
        origin = urlsplit(request.referrer or "").netloc
    except ValueError:
        return False
    wants_json = request.accept_mimetypes.best == "application/json"
    by_script = wants_json or "X-CSRFToken" in request.headers
    return request.method == "POST" and origin == request.host and not by_script


def page(form: UnsentForm, status: int, *, busy: bool = False) -> Response:
    """Returns the page that offers to send the form again. `busy` means that it is being saved."""
    html = render_template("base/unsent_form.html", unsent=form, busy=busy)
    return Response(html, status, mimetype="text/html")
