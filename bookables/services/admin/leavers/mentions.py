"""Takes a person's names out of the rows that belong to other people, or to the site."""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import ColumnElement, func, or_, select, true

from bookables.core.i18n import ENGLISH, in_language
from bookables.core.messages import Message, from_json, to_json
from bookables.db import db, fetch_all, mentions, require_writing
from bookables.models.class_transfers import ClassTransfer
from bookables.models.courses import Meeting
from bookables.models.deliveries import Delivery
from bookables.models.desktops import Desktop
from bookables.models.disks import DiskOperation
from bookables.models.notices_and_events import Event, Notice
from bookables.models.people import User
from bookables.models.set_aside import SetAsideRow
from bookables.models.tasks import Task
from bookables.models.templates import TemplateVersion
from bookables.services.admin.leavers.names import Redactor
from bookables.services.base import wording
from bookables.services.base.site import get_site

# The columns that can name a person, in each table.
_COLUMNS: Mapping[Any, Sequence[str]] = {
    Event: ("message", "text", "changes", "changes_text"),
    Notice: ("message", "text"),
    Task: ("message", "note", "error"),
    Delivery: ("message", "text", "error"),
    Desktop: ("error",),
    DiskOperation: ("error",),
    Meeting: ("message", "left_out"),
    TemplateVersion: ("source", "error"),
    ClassTransfer: ("results", "path"),
    SetAsideRow: ("error",),
}
# These tables hold years of rows, so they are searched before the write lock is taken.
_LARGE = (Event, Notice, Task)
# The names in these tables are only in JSON, which the database cannot search.
_READ_WHOLE = (Delivery, ClassTransfer)
_IDS_AT_ONCE = 500


class Mentions:
    """Make this before taking the write lock, and call `remove` under it."""

    def __init__(self, user: User) -> None:
        self.redactor, self._user_id = Redactor(user), user.id
        self._searched_to = {t: fetch_all(select(func.max(t.id)))[0] or 0 for t in _LARGE}
        self._found = {t: fetch_all(select(t.id).where(self._mentioning(t))) for t in _LARGE}
        personal = self.redactor.personal
        named_alike = func.lower(User.name).in_(personal) | User.username.in_(personal)
        self._namesakes = set(fetch_all(select(User.id).where(named_alike)))

    def remove(self) -> None:
        require_writing()
        for table in _COLUMNS:
            for part in self._parts(table):
                for row in fetch_all(select(table).where(part)):
                    if not self._is_about_namesake(row):
                        self._redact(row)
                db.session.flush()

    def _parts(self, table: Any) -> list[ColumnElement[bool]]:
        if table not in _LARGE:
            return [true() if table in _READ_WHOLE else self._mentioning(table)]
        ids, size = self._found[table], _IDS_AT_ONCE
        found = [table.id.in_(ids[first : first + size]) for first in range(0, len(ids), size)]
        return [*found, (table.id > self._searched_to[table]) & self._mentioning(table)]

    def _mentioning(self, table: Any) -> ColumnElement[bool]:
        texts = [
            getattr(table, key) for key in _COLUMNS[table] if key not in ("message", "changes")
        ]
        # A term that holds a shorter one, as an address holds the username, needs no search.
        terms = self.redactor.terms
        shortest = [term for term in terms if not any(t in term for t in terms - {term})]
        return or_(
            *(column.is_not(None) & mentions(column, term) for column in texts for term in shortest)
        )

    def _is_about_namesake(self, row: object) -> bool:
        """Such an event names only the other person, unless the leaver acted in it."""
        if not isinstance(row, Event):
            return False
        return row.subject_id in self._namesakes and row.actor_id != self._user_id

    def _redact(self, row: Any) -> None:
        for key in _COLUMNS[type(row)]:
            old = getattr(row, key)
            if isinstance(old, Message):
                row.message = from_json(self.redactor.redact(to_json(old)))
            elif not _is_derived(row, key):
                setattr(row, key, self.redactor.redact(old, key))
        # The stored words are made again, so that a username such as "admin" spoils no sentence.
        with in_language(ENGLISH):
            zone = get_site().zone
            if isinstance(row, Event | Notice) and row.message:
                row.text = wording.word(row.message, zone)
            if isinstance(row, Event) and row.changes_text:
                row.changes_text = "\n".join(wording.change_lines(row.changes, zone))


def _is_derived(row: Any, key: str) -> bool:
    return key == "changes_text" or (key == "text" and row.message is not None)
