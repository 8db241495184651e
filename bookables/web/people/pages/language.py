"""The choice of a language, which visitors can make before they have signed in."""

from datetime import timedelta

from flask import Blueprint, request, url_for
from flask_login import current_user
from werkzeug import Response

from bookables.services.people import languages
from bookables.web.base.forms import go_back
from bookables.web.base.languages import COOKIE

blueprint = Blueprint("language", __name__)


@blueprint.post("/language")
def choose() -> Response:
    """Saves the choice with the account, or else in a cookie. An empty one follows the browser."""
    language = request.form.get("language") or None
    response = go_back(url_for("desktops.mine"))
    if current_user.is_authenticated:
        languages.choose(current_user.user, language)
        response.delete_cookie(COOKIE)
    else:
        languages.check(language)
        remember_in_cookie(response, language or "")
    return response


def remember_in_cookie(response: Response, language: str) -> None:
    lifetime = timedelta(days=365)
    response.set_cookie(COOKIE, language, lifetime, secure=request.is_secure, samesite="Lax")
