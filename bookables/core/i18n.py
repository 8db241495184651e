"""Translates the site's own words into the language of whoever is being answered.

That language is English unless a page's request, or `in_language`, has set another. Flask-Babel
serves the templates and forms from the same catalogues. The functions here need no Flask, so the
booking rules and the routes on the event loop can use them too.
"""

import gettext as gnu_gettext
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import cast

from babel.lists import format_list
from babel.numbers import format_decimal
from babel.support import LazyProxy

ENGLISH = "en"
# Each language is named in its own words, so that its speakers can find it.
LANGUAGES = {ENGLISH: "English", "es": "Español", "ca": "Català"}
CATALOGUES = Path(__file__).parents[1] / "translations"

current_language: ContextVar[str] = ContextVar("language", default=ENGLISH)


@contextmanager
def in_language(language: str) -> Iterator[None]:
    """Puts the block's words into this language, such as that of a mail's reader."""
    token = current_language.set(language)
    try:
        yield
    finally:
        current_language.reset(token)


def translations() -> gnu_gettext.NullTranslations:
    """Returns the compiled catalogue of the current language."""
    return _load(current_language.get())


def _(message: str, /, **values: object) -> str:
    """Translates a message, and fills in its `%(name)s` placeholders."""
    return translations().gettext(message) % values


def ngettext(singular: str, plural: str, number: int, /, **values: object) -> str:
    """Translates the form of a message that suits the number. `%(num)s` stands for that number."""
    wording = translations().ngettext(singular, plural, number)
    return wording % {"num": format_number(number), **values}


def pgettext(context: str, message: str, /, **values: object) -> str:
    """Translates a message that has another meaning in another context, such as "Start"."""
    return translations().pgettext(context, message) % values


def lazy_gettext(message: str, /, **values: object) -> str:
    """Returns a message that is translated each time it is shown, for a form's fields.

    Those are declared once, before any reader is known. The result only behaves like a string.
    """
    return cast(str, LazyProxy(lambda: _(message, **values), enable_cache=False))


def lazy_pgettext(context: str, message: str, /) -> str:
    return cast(str, LazyProxy(lambda: pgettext(context, message), enable_cache=False))


def N_(message: str) -> str:
    """Puts a message into the catalogues, but returns it in English, to be kept or stored."""
    return message


def translate(text: str) -> str:
    """Translates text that `N_` has marked. Other text, such as a node's error, stays as it is.

    Stored text may join several marked sentences, or one and an error, so each is also tried alone.
    """
    # gettext gives the catalogue's header for an empty string.
    if not text or (whole := translations().gettext(text)) != text:
        return text and whole
    return " ".join(part and translations().gettext(part) for part in re.split(r"(?<=\.) ", text))


def format_number(number: float, decimals: int = 0) -> str:
    """Formats a number with at most so many decimals, as "1,200.5" or "1.200,5"."""
    return format_decimal(round(number, decimals), locale=current_language.get())


def join_with_and(items: Iterable[str]) -> str:
    """Returns a list in words, such as "a, b and c"."""
    return format_list(list(items), locale=_list_locale())


def join_with_or(items: Iterable[str]) -> str:
    return format_list(list(items), style="or", locale=_list_locale())


def _list_locale() -> str:
    # The site's English is British, which has no comma before the last item.
    return "en_GB" if current_language.get() == ENGLISH else current_language.get()


@cache
def _load(language: str) -> gnu_gettext.NullTranslations:
    return gnu_gettext.translation("messages", CATALOGUES, [language], fallback=True)
