"""Finds the people whom a teacher or an admin names, by search or in a list."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass, field

from sqlalchemy import func, select

from bookables.core.i18n import _, format_number
from bookables.core.text import is_plain
from bookables.db import fetch_all, fetch_rows
from bookables.errors import Invalid
from bookables.models.people import User
from bookables.services.base.tables.reading import normalize_text
from bookables.services.people import teaching

SHORTEST_SEARCH = 3
MOST_MATCHES = 8
MOST_LISTED = 1000
LONGEST_ENTRY = 254

_MAY_BE_ADDED = User.active & User.erased_at.is_(None)
_ADDRESS = re.compile(r'(?<![^\s<>()"])[^\s<>()"@]+@[^\s<>()"@]+')


@dataclass(frozen=True)
class Matches:
    people: Sequence[User] = ()
    # Whether the text was too short, or matched too many people, for all of them to be shown.
    needs_more: bool = False


@dataclass(frozen=True)
class NamedPeople:
    """The people whom a list names, and the entries that name nobody or several."""

    people: list[User] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)
    ambiguous: list[str] = field(default_factory=list)

    @property
    def problem(self) -> str | None:
        if self.unknown:
            return _("No active account matches: %(entries)s.", entries=", ".join(self.unknown))
        if self.ambiguous:
            return _(
                "Several people share each of these addresses, so give usernames: %(entries)s.",
                entries=", ".join(self.ambiguous),
            )
        return None


def search(actor: User, text: str) -> Matches:
    """Finds active people by a whole username or address, or by the beginnings of their names.

    A teacher may not list the site's people, so a vague search shows none of its matches.
    """
    teaching.require_teacher(actor)
    exact, typed = look_up([text]).people, _words(text)[:10]
    if max(map(len, typed), default=0) < SHORTEST_SEARCH:
        return Matches(exact, needs_more=not exact)
    ids = []
    # SQL cannot ignore accents on both databases, so the names are compared here.
    for user_id, username, name in fetch_rows(
        select(User.id, User.username, User.name).where(_MAY_BE_ADDED)
    ):
        words = _words(f"{name} {username.partition('@')[0]}")
        if all(any(word.startswith(start) for word in words) for start in typed):
            ids.append(user_id)
        if len(ids) > MOST_MATCHES:
            return Matches(exact, needs_more=True)
    found = fetch_all(select(User).where(User.id.in_(ids)).order_by(User.name, User.username))
    return Matches(list(dict.fromkeys([*exact, *found])))


def entries_in(text: str) -> list[str]:
    """Splits pasted text at line ends, commas and semicolons.

    A line with addresses gives only those, so that “Rovira, Iu <iu@example.org>” is one person.
    """
    entries: list[str] = []
    for line in normalize_text(text.replace("\r", "\n")).splitlines():
        parts = [part.strip(' "') for part in re.split("[,;]", line)]
        is_prose = "@" in line and any(" " in part for part in parts)
        entries += _ADDRESS.findall(" ".join(parts)) or parts if is_prose else parts
    return list(dict.fromkeys(filter(None, entries)))


def look_up(
    entries: Sequence[str], field: str = "people", *, even_inactive: Container[User] = ()
) -> NamedPeople:
    """Finds each entry as a username, or else as an address. `field` is named if it is too long.

    Someone who is deactivated counts as unknown, unless they are in `even_inactive`.
    """
    if len(entries) > MOST_LISTED:
        most = format_number(MOST_LISTED)
        raise Invalid({field: _("A list can name at most %(most)s people.", most=most)})
    keys = {entry: entry.strip().lower() for entry in entries}
    usable = [key for key in keys.values() if key and is_plain(key)]
    query = select(User).where(User.username.in_(usable) | func.lower(User.email).in_(usable))
    by_username: dict[str, list[User]] = {}
    by_address: dict[str, list[User]] = defaultdict(list)
    for user in fetch_all(query):
        is_wanted = (user.active or user in even_inactive) and not user.erased_at
        # The username of someone who is left out must not pass for another person's address.
        by_username[user.username] = [user] if is_wanted else []
        by_address[user.email.lower()] += [user] if is_wanted and user.email else []
    named = NamedPeople()
    for entry, key in keys.items():
        found = by_username.get(key, by_address[key])
        shown = "".join(filter(str.isprintable, entry[:LONGEST_ENTRY]))
        if len(found) != 1:
            (named.ambiguous if found else named.unknown).append(shown)
        elif found[0] not in named.people:
            named.people.append(found[0])
    return named


def _words(text: str) -> list[str]:
    """Returns the words in lower case and without accents."""
    if not text.isascii():
        letters = unicodedata.normalize("NFKD", text)
        text = "".join(letter for letter in letters if not unicodedata.combining(letter))
    return re.findall(r"[^\W_]+", text.casefold())
