"""The host names by which a person asks the jump host for their desktops."""

import re

from sqlalchemy import bindparam, select

from bookables.core.guests import host_name
from bookables.db import fetch_rows
from bookables.errors import NotFound
from bookables.models.desktops import Desktop

_OWNED = (
    select(Desktop.id, Desktop.name)
    .filter_by(owner_id=bindparam("owner_id"), deleted_at=None)
    .order_by(Desktop.id)
)
# OpenSSH reads a number as an IP address, and a `Host localhost` block would redirect far too much.
_UNUSABLE = re.compile("[0-9]+|0x[0-9a-f]*|localhost")


class Targets:
    """One person's desktops. Nobody else's can be named, not even by an admin."""

    def __init__(self, owner_id: int) -> None:
        self._names: dict[int, str] = {
            row.id: row.name for row in fetch_rows(_OWNED, owner_id=owner_id)
        }
        self._ids = {self._numbered(desktop_id): desktop_id for desktop_id in self._names}
        # If two desktops could be meant, the closer spelling wins, and then the older desktop.
        for spelling in (str, str.lower, host_name):
            for desktop_id, name in self._names.items():
                self._ids.setdefault(spelling(name), desktop_id)

    def find(self, target: str) -> int:
        """Returns the id of the desktop that has this name or host name."""
        if desktop_id := self._ids.get(target) or self._ids.get(target.lower()):
            return desktop_id
        yours = ", ".join(map(self.of, self.desktop_ids)) or "none"
        raise NotFound(f"You have no desktop of that name. Yours: {yours}.")

    def of(self, desktop_id: int) -> str:
        """Returns a host name that every client accepts, and that leads to this desktop."""
        plain = host_name(self._names[desktop_id])
        usable = self._ids[plain] == desktop_id and not _UNUSABLE.fullmatch(plain)
        return plain if usable else self._numbered(desktop_id)

    @property
    def desktop_ids(self) -> list[int]:
        return list(self._names)

    def _numbered(self, desktop_id: int) -> str:
        # `host_name` never gives two hyphens in a row, so this is no other desktop's host name.
        return f"{host_name(self._names[desktop_id])}--{desktop_id}"
