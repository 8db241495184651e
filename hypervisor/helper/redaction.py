"""Removes from a bundle whatever could identify a site, its computers or its people."""

from __future__ import annotations

import ipaddress
import re
import uuid
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

REMOVED = "[removed]"
_LABELS = (
    "serial(?: number)?|pdi|token|password|secret|key|vm name|host ?name|user(?: ?name)?"
    "|server(?: ?address)?|guid|ssn"
)
# Each pattern's first group is kept, and the rest of its match is removed. A value also ends at a
# backslash, because an error quotes a tool's output with its line ends written as \n.
_SECRETS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"((?:(?<![a-z])|(?<=\\n))(?:{_LABELS})[ \t]*[:=][ \t]*)[^\n\\]+",
        r"(Process ID.*\n(?:.*\n)?[ \t]*Name[ \t]*:[ \t]*).+",
        r"(\bname=)[^,\n\\]+",
        r"(\b[a-z+]+://)[^\s'\"]+",
        r"()(?<![\w.+-])[\w.+-]+@(?![\w.-]*\.service\b)[\w.-]+",
        r"(/home/)[^/\s]+",
        r"(\bbookables-)[0-9a-f]{8}\b",
        r"(\bby domain )[^\s]*[^\s.]",
        r"(\b(?:connect to host|resolve hostname) )[^\s:]+",
        r"()\b(?:[0-9a-f]{2}:){5}[0-9a-f]{2}\b",
    )
]
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_MAYBE_ADDRESS = re.compile(
    r"(?<![\w.])(?:\d+(?:\.\d+){3}|[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:]*[0-9a-fA-F])(?!\.?\w)"
)
# The helper's own files and answers name the site that made each device.
_SITE = re.compile(r'("site": ")\w+')
# A host with one of these names gives nothing away, and the tools' output needs the word.
_ORDINARY_WORDS = ("nvidia", "vfio", "localhost", "root")


class Redactor:
    """Redacts JSON values. A UUID becomes a random one, the same wherever it occurs."""

    def __init__(self, names: Iterable[str | None] = ()) -> None:
        """`names` are those of hosts, accounts and the like, which no pattern would recognise."""
        wanted = {name for name in names if name and name not in _ORDINARY_WORDS}
        self._names = [
            re.compile(rf"(?<![\w-]){re.escape(name)}(?:\.[\w-]+)*(?![\w-])")
            for name in sorted(wanted, key=len, reverse=True)
        ]
        self._uuids: dict[str, str] = defaultdict(lambda: str(uuid.uuid4()))

    def redact(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {
                self._new_uuids(key): "site" if key == "site" and item else self.redact(item)
                for key, item in value.items()
            }
        if isinstance(value, (list, tuple)):
            return [self.redact(item) for item in value]
        return self._redact_text(value) if isinstance(value, str) else value

    def _redact_text(self, text: str) -> str:
        for pattern in _SECRETS:
            text = pattern.sub(rf"\1{REMOVED}", text)
        for pattern in self._names:
            text = pattern.sub(REMOVED, text)
        text = _MAYBE_ADDRESS.sub(_unless_address, _SITE.sub(r"\1site", text))
        return self._new_uuids(text)

    def _new_uuids(self, text: str) -> str:
        return _UUID.sub(lambda found: self._uuids[found[0].lower()], text)


def _unless_address(found: re.Match[str]) -> str:
    """Keeps what only looks like an IP address, such as a PCI address or a firmware's version."""
    try:
        ipaddress.ip_address(found[0])
    except ValueError:
        return found[0]
    return REMOVED
