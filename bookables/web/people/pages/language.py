"""The choice of a language, which visitors can make before they have signed in."""

from datetime import timedelta

from flask import Blueprint, flash, request, url_for
from flask_login import current_user
from werkzeug import Response

from bookables.core.i18n import _, in_language
from bookables.services.people import languages
from bookables.web.base.forms import go_back
from bookables.web.base.languages import COOKIE, browser_language

blueprint = Blueprint("language", __name__)


@blueprint.post("/language")
def choose() -> Response:
    """Saves the choice with the account, or else in a cookie. An empty one follows the browser."""
    language = request.form.get("language") or None
    response = go_back(url_for("desktops.mine"))
    if current_user.is_authenticated:
        languages.choose(current_user.user, language)
        response.delete_cookie(COOKIE)
        with in_language(language or browser_language(request.headers.get("Accept-Language"))):
            flash(_("Saved your language."), "success")
    else:
        languages.check(language)
        remember_in_cookie(response, language or "")
    return response


def remember_in_cookie(response: Response, language: str) -> None:
    lifetime = timedelta(days=365)
    response.set_cookie(COOKIE, language, lifetime, secure=request.is_secure, samesite="Lax")
