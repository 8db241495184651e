"""Finds the names by which a person has been known, and takes them out of text."""

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

from sqlalchemy import or_, select, true

from bookables.db import fetch_all, fetch_rows, mentions
from bookables.models.courses import Course
from bookables.models.desktops import Desktop
from bookables.models.notices_and_events import Event
from bookables.models.people import Category, Group, OtherUsername, User

ERASED = "(erased)"
_DETAILS = ("username", "name", "email")
# These values of a message or a change name the site's things. One may be spelt like a person.
_OTHER_THINGS = frozenset(
    {"key", "span", "time", "date", "outcome", "role", "roles", "category", "group", "groups"}
    | {"node", "card", "pool", "gpu", "profile", "resource", "rule", "template", "course"}
    | {"fleet", "old_node", "last_node", "term"}
)
# People have typed these values themselves.
_TYPED = frozenset({"reason", "description", "path", "occasion"})


@dataclass(frozen=True)
class Names:
    # The person's usernames, names and addresses, past and present.
    personal: frozenset[str]
    desktops: frozenset[str]


def names_of(user: User) -> Names:
    personal = {getattr(user, key) for key in _DETAILS}
    personal.update(fetch_all(select(OtherUsername.username).filter_by(user_id=user.id)))
    desktops = set(fetch_all(select(Desktop.name).filter_by(owner_id=user.id)))
    changed = select(Event.message, Event.changes).filter_by(subject_id=user.id)
    for message, changes in fetch_rows(changed.where(Event.changes_text.is_not(None))):
        if message and message.key.startswith("people_event."):
            personal.update(value for key in _DETAILS for value in changes.get(key, ()))
        elif message and message.key == "desktop_event.changed":
            desktops.update(changes.get("name", ()))
    return Names(frozenset(filter(None, personal)), frozenset(filter(None, desktops)))


class Redactor:
    """Replaces a person's names where they stand as whole words.

    It spares a longer name that holds one of them, so erasing "Ana" leaves "Ana Ruiz" alone.
    """

    def __init__(self, user: User) -> None:
        names = names_of(user)
        others = _similar_names(user, names.personal | names.desktops)
        self.personal = _lower(names.personal)
        # A desktop's name that something else has too, such as "thesis", points to nobody.
        self.terms = self.personal | (_lower(names.desktops) - others)
        # In other people's writing, "render" is far more likely a word than the leaver's desktop.
        plain_words = {term for term in self.terms if term.replace(" ", "").isalpha()}
        self._redact_text = _replacer(self.terms, others)
        self._redact_typed = _replacer((self.terms - plain_words) | self.personal, others)

    def redact(self, value: Any, key: str = "") -> Any:
        """Returns text, or JSON such as a stored message, without the names.

        `key` is the column or the name under which the value is stored.
        """
        if key in _OTHER_THINGS:
            return value
        if isinstance(value, str):
            return self._redact_typed(value) if key in _TYPED else self._redact_text(value)
        if isinstance(value, list):
            return [self.redact(item, key) for item in value]
        if isinstance(value, dict):
            return {name: self.redact(item, name) for name, item in value.items()}
        return value


def _replacer(terms: set[str], spared: set[str]) -> Callable[[str], str]:
    """Returns a function that erases the terms from text, except within the spared names."""
    longest_first = sorted(terms | spared, key=len, reverse=True)
    choices = "|".join(f"({re.escape(term)})" for term in longest_first)
    # Usernames hold dots, hyphens and the like, so "ana" is not a word of "ana.ruiz".
    pattern = re.compile(rf"(?<![\w.@+-])(?:{choices})(?![.@+-]*\w)", re.IGNORECASE)

    def replace(found: re.Match[str]) -> str:
        return ERASED if longest_first[(found.lastindex or 1) - 1] in terms else found[0]

    return partial(pattern.sub, replace)


def _similar_names(user: User, terms: Collection[str]) -> set[str]:
    """Returns the names of other people, desktops, classes, groups and categories with a term."""
    sources = (
        (User.name, User.id != user.id),
        (Desktop.name, Desktop.owner_id != user.id),
        *((table.name, true()) for table in (Course, Group, Category)),
    )
    found: set[str] = set()
    for column, is_another in sources:
        holding = or_(*(mentions(column, term) for term in terms))
        found |= _lower(fetch_all(select(column).where(is_another, holding).distinct()))
    own = _lower(terms)
    return {name for name in found if own.intersection(_runs_of_words(name))}


def _runs_of_words(name: str) -> list[str]:
    words = name.split()
    places = range(len(words))
    return [" ".join(words[first : last + 1]) for first in places for last in places[first:]]


def _lower(texts: Iterable[str]) -> set[str]:
    return {text.lower() for text in texts}
