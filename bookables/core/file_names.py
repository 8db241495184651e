"""Rules for the names of files in guests.

A guest's names are bytes, which need not be UTF-8. They become text only to be shown or archived.
"""

import posixpath
import re

from bookables.core.i18n import _
from bookables.core.text import text_problem

MAX_NAME_BYTES = 255
MAX_PATH_BYTES = 4096
MAX_CLASS_FOLDER_LENGTH = 200
# Control characters, and the marks that reverse text and so could disguise a file's type.
_INVISIBLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_REFUSED_BY_WINDOWS = re.compile(r'[\\/:*?"<>|]|[. ]$')
_WINDOWS_DEVICE = re.compile(r"(con|conin\$|conout\$|prn|aux|nul|com\d|lpt\d) *(\.|$)", re.I)


def shown(name: bytes) -> str:
    """Returns a name or path as one line of text, with U+FFFD for whatever cannot be shown."""
    return _INVISIBLE.sub("\ufffd", name.decode(errors="replace"))


def portable(name: bytes) -> str:
    """Returns a name that is a single, ordinary part of a path on Linux, macOS and Windows."""
    text = _REFUSED_BY_WINDOWS.sub("_", shown(name)) or "_"
    return f"_{text}" if _WINDOWS_DEVICE.match(text) else text


def numbered(name: str, number: int) -> str:
    """Returns one of the names to try until one is free: "a.txt", "a (2).txt" and so on."""
    stem, extension = posixpath.splitext(name)
    return name if number == 1 else f"{stem} ({number}){extension}"


def is_one_part(name: bytes) -> bool:
    """Tells whether the name, joined to a folder, names something directly inside that folder."""
    return name not in (b"", b".", b"..") and b"/" not in name and b"\0" not in name


def name_problem(name: bytes) -> str | None:
    """Returns a message if a file or folder cannot be given this name."""
    if not is_one_part(name):
        return _("A name cannot be empty, be “.” or “..”, or contain “/”.")
    if len(name) > MAX_NAME_BYTES:
        return _("A name can have at most %(max_name_bytes)s bytes.", max_name_bytes=MAX_NAME_BYTES)
    return None


def class_path_problem(path: str) -> str | None:
    """Returns a message unless a teacher may use this path, which starts at a student's home.

    Hidden files are ruled out, because they hold the student's keys and start-up scripts.
    """
    if problem := text_problem(path, MAX_CLASS_FOLDER_LENGTH):
        return problem
    if any(part[:1] in ("", ".", "~") for part in path.split("/")) or re.search(r"[\\:]", path):
        return _(
            "Name something inside the home folder, such as Lab 1/results. No part may "
            "begin with “.” or “~”, or contain “\\” or “:”."
        )
    return None
