"""Checks the text and numbers that people type."""

import unicodedata

from bookables.core.i18n import _, format_number

# This is the largest value of PostgreSQL's INTEGER, so no id or amount may be larger.
MAX_INTEGER = 2**31 - 1


def is_plain(text: str) -> bool:
    """Returns False if the text has a control character or a lone surrogate.

    Databases and XML refuse some of these.
    """
    return not any(unicodedata.category(letter) in ("Cc", "Cs") for letter in text)


def text_problem(text: str, longest: int, *, required: bool = True) -> str | None:
    """Returns a message that says what is wrong with the text, or None if it is acceptable."""
    if required and not text.strip():
        return _("This cannot be empty.")
    if len(text) > longest:
        return _("Use at most %(longest)s characters.", longest=longest)
    if not is_plain(text):
        return _("Line breaks and control characters are not allowed.")
    return None


def number_problem(number: int, least: int, most: int) -> str | None:
    """Returns a message if the number is outside the inclusive range, or else None."""
    return (
        None
        if least <= number <= most
        else _(
            "Choose a number from %(least)s to %(most)s.",
            least=format_number(least),
            most=format_number(most),
        )
    )
