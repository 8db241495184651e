"""Checks the command that a person types, and turns what it prints into plain text."""

import re
import unicodedata

from bookables.core import max_lengths
from bookables.core.i18n import _, format_number
from bookables.core.text import is_plain

# These are a terminal's sequences for colours and the cursor, window titles, and character sets.
_ESCAPES = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*\x07?|[ -/]*[0-~])")


def normalize_command(text: str | None) -> str | None:
    """Returns the command as a shell needs it, or None if it is blank.

    Browsers end lines with CRLF, and a shell would take the CR for a part of the last word.
    """
    return re.sub(r"\r\n?", "\n", (text or "").removeprefix("\ufeff")).strip() or None


def command_problem(command: str) -> str | None:
    if len(command) > max_lengths.COMMAND:
        return _(
            "Use at most %(longest)s characters. Put a longer script in a file.",
            longest=format_number(max_lengths.COMMAND),
        )
    if not is_plain(command.replace("\n", "").replace("\t", "")):
        return _("Control characters are not allowed.")
    return None


def plain_output(data: bytes) -> str:
    """Returns about what a terminal would show, with no character that controls or hides text."""
    text = _ESCAPES.sub("", data.decode(errors="replace"))
    # A progress bar draws itself again after each carriage return, so only the last one is kept.
    lines = (line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n"))
    return "".join(
        letter
        for letter in "\n".join(lines)
        if letter in "\n\t" or unicodedata.category(letter) not in ("Cc", "Cf")
    )
