"""What people may type."""

import unicodedata

# PostgreSQL's INTEGER ends here, so no id or amount may be larger.
LARGEST_INTEGER = 2**31 - 1


def is_plain(text: str) -> bool:
    """False for control characters and lone surrogates, which databases and XML refuse."""
    return not any(unicodedata.category(letter) in ("Cc", "Cs") for letter in text)


def text_problem(text: str, longest: int, *, required: bool = True) -> str | None:
    if required and not text.strip():
        return "This cannot be empty."
    if len(text) > longest:
        return f"Use at most {longest} characters."
    if not is_plain(text):
        return "Line breaks and control characters are not allowed."
    return None


def number_problem(number: int, least: int, most: int) -> str | None:
    return None if least <= number <= most else f"Choose a number from {least:,} to {most:,}."
