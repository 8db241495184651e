"""Chooses the language of each request, and gives it to the templates and forms."""

from typing import Any

from flask import Flask, g, request
from flask_babel import Babel
from flask_login import current_user
from jinja2 import pass_context
from jinja2.runtime import Context
from werkzeug.datastructures import LanguageAccept
from werkzeug.http import parse_accept_header

from bookables.core import i18n
from bookables.web.base.security import is_api

# This cookie holds the choice of a visitor who has not signed in.
COOKIE = "bookables-language"


def browser_language(header: str | None, default: str = i18n.ENGLISH) -> str:
    """Returns the first of the site's languages that an Accept-Language header asks for.

    A region is ignored, so that "es-MX, en;q=0.5" gives Spanish.
    """
    accepted = parse_accept_header(header, LanguageAccept)
    asked = (tag.partition("-")[0].lower() for tag, quality in accepted if quality)
    return next((language for language in asked if language in i18n.LANGUAGES), default)


def language_of_request() -> str:
    """Returns the language that the person has chosen, or else that of their browser."""
    chosen = current_user.is_authenticated and current_user.user.language
    for language in (chosen, request.cookies.get(COOKIE)):
        if language in i18n.LANGUAGES:
            return str(language)
    return browser_language(request.headers.get("Accept-Language"))


def install(app: Flask) -> None:
    app.config["BABEL_TRANSLATION_DIRECTORIES"] = str(i18n.CATALOGUES)
    Babel(app, locale_selector=i18n.current_language.get)
    app.before_request(_set_language)
    app.teardown_request(_reset_language)
    environment = app.jinja_env
    environment.policies["ext.i18n.trimmed"] = True
    plain_ngettext: Any = environment.globals["ngettext"]

    @pass_context
    def ngettext(context: Context, singular: str, plural: str, number: int, **values: Any) -> Any:
        """Formats `%(num)s` as `i18n.ngettext` does. Jinja's own leaves the digits ungrouped."""
        values = {"num": i18n.format_number(number), **values}
        return plain_ngettext(context, singular, plural, number, **values)

    environment.globals.update(
        language=i18n.current_language.get, languages=i18n.LANGUAGES, ngettext=ngettext
    )
    environment.filters.update(
        join_with_and=i18n.join_with_and,
        join_with_or=i18n.join_with_or,
        number=i18n.format_number,
        translate=i18n.translate,
    )


def _set_language() -> None:
    # Programs read the API's answers and the headings of CSV files, so those stay in English.
    is_page = not (is_api() or request.args.get("format") == "csv" or request.endpoint == "static")
    language = language_of_request() if is_page else i18n.ENGLISH
    g.language_token = i18n.current_language.set(language)


def _reset_language(error: BaseException | None) -> None:
    if token := g.pop("language_token", None):
        i18n.current_language.reset(token)
