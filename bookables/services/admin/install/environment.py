"""Reads /etc/bookables.env as systemd does, so that commands see what the services see."""

import re
from pathlib import Path

ENV_FILE = Path("/etc/bookables.env")
_ASSIGNMENT = re.compile(
    r"""^[ \t]*(?:
        [#;].*
        | (?P<name>[A-Za-z_]\w*) [ \t]*=[ \t]*
          (?: '(?P<single>[^']*)' | "(?P<double>(?:[^"\\]|\\[\s\S])*)" )?
          [ \t]*(?P<bare>(?:[^\\\n]|\\[\s\S])*?)
    )[ \t\r]*$""",
    re.MULTILINE | re.VERBOSE | re.ASCII,
)


def parse(text: str) -> dict[str, str]:
    """Unlike in a shell, `$`, `&`, `#` and spaces in a value mean nothing special."""
    return {
        found["name"]: (found["single"] or "")
        + _unescape(found["double"] or "", r'["\\`$\n]')
        + _unescape(found["bare"], r"[\s\S]")
        for found in _ASSIGNMENT.finditer(text)
        if found["name"]
    }


def _unescape(text: str, characters: str) -> str:
    return re.sub(rf"\\({characters})", lambda found: found[1].strip("\n"), text)
