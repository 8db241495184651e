"""Stores the language in which each person reads pages and mail."""

from bookables.core.i18n import LANGUAGES, _
from bookables.db import writing
from bookables.errors import Invalid
from bookables.models.people import User


def check(language: str | None) -> None:
    if language is not None and language not in LANGUAGES:
        raise Invalid({"language": _("Choose one of: %(choices)s.", choices=", ".join(LANGUAGES))})


def choose(user: User, language: str | None) -> None:
    """Saves the user's choice. With None, their pages follow their browser again."""
    check(language)
    with writing():
        user.language = language
