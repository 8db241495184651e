"""Adds and updates people from a table. A bad row is reported, and the others are imported."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

from sqlalchemy import insert, select
from sqlalchemy.orm import joinedload, selectinload

from bookables.core.i18n import _, format_number, pgettext, translate
from bookables.core.labels import label_of
from bookables.core.messages import Message
from bookables.core.sharing import Role
from bookables.db import db, fetch_all, require_writing
from bookables.errors import Forbidden, Invalid
from bookables.models.notices_and_events import Event
from bookables.models.people import Category, Group, User, memberships
from bookables.services.base import events
from bookables.services.base.tables.reading import normalize_text, unused_columns_note
from bookables.services.people import roster_words, usernames, users
from bookables.services.people.roster_columns import Choice, ListColumn, ListedPerson, PeopleList
from bookables.services.people.roster_words import Meaning
from bookables.services.people.users import UserDraft

# An export puts an apostrophe before text that a spreadsheet would run as a formula.
_FORMULA_ESCAPE = re.compile(r"^'(?=\s*[=+\-@＝＋－＠])")  # noqa: RUF001
_GROUP = re.compile(r'\s*"((?:[^"]|"")+)"\s*(?:[,;|\n]|$)|([^,;|\n]+)')
_ROLE_SEPARATOR = re.compile(r"[,;|\n]")
_ROUNDED = re.compile(r"\d[.,]\d+E\+\d+", re.IGNORECASE)


class RowResult(StrEnum):
    NEW = "new"
    CHANGED = "changed"
    UNCHANGED = "unchanged"
    ERROR = "error"


@dataclass(frozen=True)
class Options:
    encoding: str | None = None
    # If false, people only join groups, so that one class's roster does not undo another's.
    replace_groups: bool = False
    # If true, each account is linked to the first campus sign-in with its username.
    campus: bool = False
    choice: Choice = field(default_factory=Choice)


@dataclass(frozen=True, slots=True)
class Line:
    """What the import does with one row of the file."""

    line: int
    username: str
    outcome: RowResult
    problem: str = ""
    # Maps each changed field to its old and new value.
    changes: events.Changes = field(default_factory=dict)

    @property
    def detail(self) -> str:
        if self.outcome is RowResult.NEW:
            return "; ".join(
                f"{_field_name(key)} {_format_value(key, new)}"
                for key, (_old, new) in self.changes.items()
            )
        phrases = (
            f"{_field_name(key)} {_format_value(key, old)} → {_format_value(key, new)}"
            for key, (old, new) in self.changes.items()
        )
        return self.problem or "; ".join(phrases)


@dataclass(frozen=True)
class Report:
    lines: list[Line]
    notes: list[str]
    columns: list[ListColumn]

    @property
    def all_notes(self) -> list[str]:
        """The notes, with one about the unused columns, which a page shows in its own way."""
        unused = [c.heading for c in self.columns if c.heading and c.meaning is Meaning.IGNORE]
        return [*self.notes, *unused_columns_note(unused)]

    @property
    def counts(self) -> dict[str, int]:
        counted = Counter(line.outcome for line in self.lines)
        return {outcome.value: counted[outcome] for outcome in RowResult}

    @property
    def summary(self) -> str:
        counts = {outcome: format_number(count) for outcome, count in self.counts.items()}
        return _(
            "%(new)s new, %(changed)s changed, %(unchanged)s unchanged, %(error)s with errors.",
            **counts,
        )


def match_accounts(actor: User | None, listed: PeopleList) -> list[ListedPerson]:
    """Gives each row the username of the person whom it names in another way.

    That is by another of their campus usernames or, in a list without logins, by their address.
    Otherwise they would get a second account.
    """
    other_names = usernames.of_accounts()
    if not (listed.is_by_address or other_names):
        return listed.people
    categories, by_address = {}, defaultdict(list)
    query = select(User.username, User.email, User.category_id).filter_by(erased_at=None)
    for username, email, category_id in db.session.execute(query):
        categories[username] = category_id
        if email and listed.is_by_address:
            by_address[email.lower()].append(username)

    def matched(person: ListedPerson) -> ListedPerson:
        own = other_names.get(person.username)
        found = [own] if own in categories else by_address.get(person.email.lower())
        if person.problem or person.username in categories or not found:
            return person
        if len(found) > 1:
            problem = _("Several people have this address. Import this row with a username.")
            return replace(person, problem=problem)
        if actor and not actor.is_admin and categories[found[0]] != actor.category_id:
            return replace(person, problem=_("Only an admin can change that person."))
        return replace(person, username=found[0])

    return [matched(person) for person in listed.people]


class RosterImport:
    """Plans and saves some rows of a roster. It reads their users at once, and writes in bulk."""

    def __init__(
        self,
        actor: User | None,
        options: Options,
        has_own_headings: bool,
        only: Collection[str] | None = None,
    ) -> None:
        """`only` has the usernames of the rows that will be planned. Without it, all are read."""
        self.actor, self.options, self.has_own_headings = actor, options, has_own_headings
        self.manager = actor if actor is not None and not actor.is_admin else None
        related = joinedload(User.category), joinedload(User.identity), selectinload(User.groups)
        query = select(User).options(*related)
        if only is not None:
            query = query.where(User.username.in_(only) | (User.role == Role.ADMIN))
        self.users = {user.username: user for user in fetch_all(query)}
        self.categories = {category.name: category for category in fetch_all(select(Category))}
        self.groups = {group.name: group for group in fetch_all(select(Group))}
        # Names that differ only in letter case or spacing share one spelling.
        self.category_names = {_key(name): name for name in self.categories}
        self.group_names = {_key(name): name for name in self.groups}
        self.local_admins = {name for name, user in self.users.items() if user.is_local_admin}
        self.first_lines: dict[str, int] = {}

    def plan(self, rows: Sequence[ListedPerson]) -> list[Line]:
        """Works out what each row would change, and saves nothing."""
        lines = []
        for row in rows:
            username = row.username
            try:
                changes = self._changes(username, row)
            except (Invalid, Forbidden) as error:
                shown = "".join(filter(str.isprintable, username[:80]))
                lines.append(Line(row.line, shown, RowResult.ERROR, row.problem or _problem(error)))
                continue
            known = RowResult.CHANGED if changes else RowResult.UNCHANGED
            outcome = known if username in self.users else RowResult.NEW
            lines.append(Line(row.line, username, outcome, changes=changes))
        return lines

    def save(self, lines: Sequence[Line]) -> None:
        require_writing()
        new = [line for line in lines if line.outcome is RowResult.NEW]
        changed = [line for line in lines if line.outcome is RowResult.CHANGED]
        columns = [self._columns(line) for line in (*new, *changed)]
        joined = [self._groups(line) for line in (*new, *changed)]
        ids = {line.username: self.users[line.username].id for line in changed}
        if new:
            blank = {"name": "", "email": "", "role": Role.USER, "awaits_identity": False}
            rows = [
                blank | {"username": n.username} | c for n, c in zip(new, columns, strict=False)
            ]
            db.session.execute(insert(User), rows)
            added = User.username.in_([line.username for line in new])
            ids |= dict(db.session.execute(select(User.username, User.id).where(added)).all())
        pairs = [
            {"user_id": ids[line.username], "group_id": group.id}
            for line, groups in zip(new, joined, strict=False)
            for group in groups
        ]
        for line, values, groups in zip(
            changed, columns[len(new) :], joined[len(new) :], strict=True
        ):
            events.assign(user := self.users[line.username], values)
            if "groups" in line.changes:
                user.groups = groups
        event_rows = [
            events.event_columns(
                self.actor, Message(key, username=line.username), ids[line.username], line.changes
            )
            for key, some in (
                ("people_event.created_from_roster", new),
                ("people_event.changed_from_roster", changed),
            )
            for line in some
        ]
        if pairs:
            db.session.execute(insert(memberships), pairs)
        if event_rows:
            db.session.execute(insert(Event), event_rows)

    def _columns(self, line: Line) -> dict[str, Any]:
        """Returns the line's new column values, and creates its category if that is new."""
        values = {key: new for key, (_old, new) in line.changes.items() if key != "groups"}
        if values.pop("sign-in", None):
            values["awaits_identity"] = True
        if name := values.pop("category", None):
            if name not in self.categories:
                self.categories[name] = users.get_or_create_named(Category, name)
            values["category_id"] = self.categories[name].id
        return values

    def _groups(self, line: Line) -> list[Group]:
        """Returns the user's groups if the line changes them, and creates those that are new."""
        names = line.changes.get("groups", [[], []])[1]
        self.groups |= {
            n: users.get_or_create_named(Group, n) for n in names if n not in self.groups
        }
        return [self.groups[name] for name in names]

    def _changes(self, username: str, row: ListedPerson) -> events.Changes:
        """Returns what the row changes, or raises the error that leaves the row out."""
        if row.problem:
            raise Invalid({"row": row.problem})
        if not username:
            raise Invalid({"username": _("This cannot be empty.")})
        if _ROUNDED.fullmatch(username):
            problem = _("A spreadsheet has rounded this number. Format it as text.")
            raise Invalid({"username": problem})
        user = self.users.get(username)
        if user and user.erased_at:
            raise Invalid({"username": _("This account has been erased.")})
        draft = self._draft(username, user, row)
        if (first := self.first_lines.setdefault(username, row.line)) != row.line:
            problem = _("“%(username)s” is on line %(line)s too.", username=username, line=first)
            raise Invalid({"username": problem})
        if self.manager and user and user is not self.manager:
            outside = user.category_id != self.manager.category_id or user.is_admin
            if outside:
                raise Forbidden(_("Only an admin can change that person."))
        changes = self._difference(user, draft)
        if self.manager and (changes or user is None):
            changes = self._difference(user, users.limit_to_manager(self.manager, user, draft))
        if user and "role" in changes:
            if user is self.actor:
                raise Invalid({"role": translate(users.OWN_ROLE)})
            if self.local_admins == {username}:
                raise Invalid({"role": translate(users.LAST_ADMIN)})
            self.local_admins.discard(username)
        return changes

    def _draft(self, username: str, user: User | None, row: ListedPerson) -> UserDraft:
        cells = {key: getattr(row, key) for key in ("name", "email", "category", "groups")}
        given = {key: _FORMULA_ESCAPE.sub("", value) for key, value in cells.items() if value}
        # An unchanged export must change nothing, though reading it drops a name's own leading
        # apostrophe and its extra spaces.
        for key in ("name", "email"):
            if user and normalize_text(getattr(user, key)) in (given.get(key), cells[key]):
                given.pop(key, None)
        groups = None
        if row.groups is not None:
            names = self._split_groups(given.get("groups", ""))
            groups = {_known_spelling(name, self.groups, self.group_names) for name in names}
            if user and not self.options.replace_groups:
                groups |= {group.name for group in user.groups}
        category = given.get("category", "").replace("\n", " ")
        draft = UserDraft(
            username,
            given.get("name", "").replace("\n", " ") or None,
            given.get("email"),
            self._role(row.role, user) if row.role else None,
            _known_spelling(category, self.categories, self.category_names) if category else None,
            None if groups is None else sorted(groups),
        )
        users.check_draft(username, draft)
        return draft

    def _role(self, cell: str, user: User | None) -> Role | None:
        """Returns the role that the cell gives, or None if the person keeps theirs."""
        if self.has_own_headings and cell.lower() in list(Role):
            return Role(cell.lower())
        words = [roster_words.plain_word(part) for part in _ROLE_SEPARATOR.split(cell)]
        if not self.has_own_headings and {Role.ADMIN, Role.MANAGER} & set(words):
            problem = _(
                "“%(role)s” may be a role in another system. "
                "Only a list with the heading “username” makes admins and managers.",
                role=cell[:40],
            )
            raise Invalid({"role": problem})
        roles = {roster_words.ROLES.get(word) for word in words if word}
        if not roles or None in roles:
            problem = _(
                "“%(value)s” is not one of %(choices)s.", value=cell[:40], choices=", ".join(Role)
            )
            raise Invalid({"role": problem})
        # A role in one course says nothing against a higher one on the site.
        if user and user.role is not Role.USER:
            return None
        return Role.TEACHER if Role.TEACHER in roles else Role.USER

    def _split_groups(self, cell: str) -> list[str]:
        if _key(cell) in self.group_names:
            return [cell]
        names = (q.replace('""', '"') or bare.strip() for q, bare in _GROUP.findall(cell))
        return [name for name in names if name]

    def _difference(self, user: User | None, draft: UserDraft) -> events.Changes:
        old: dict[str, Any] = {"groups": []}
        new = {key: getattr(draft, key) for key in ("name", "email", "role", "category", "groups")}
        if user is None:
            default = _known_spelling(users.DEFAULT_CATEGORY, self.categories, self.category_names)
            new["category"] = draft.category or default
        else:
            old = {key: getattr(user, key) for key in ("name", "email", "role")}
            old |= {"category": user.category.name, "groups": sorted(g.name for g in user.groups)}
        taken = user and (user.password_hash or user.identity or user.awaits_identity)
        if self.options.campus and not taken and (draft.role or old.get("role")) is not Role.ADMIN:
            new["sign-in"] = "campus"
        return {k: [old.get(k), v] for k, v in new.items() if v is not None and v != old.get(k)}


def _key(name: str) -> str:
    return normalize_text(name).casefold()


def _known_spelling(name: str, exact: dict[str, Any], spellings: dict[str, str]) -> str:
    """Returns the spelling to use for a category or group: its own, or the first one seen."""
    return name if name in exact else spellings.setdefault(_key(name), name)


def _problem(error: Invalid | Forbidden) -> str:
    if isinstance(error, Forbidden):
        return str(error)
    return " ".join(f"{_field_name(key)}: {problem}" for key, problem in error.fields.items())


def _field_name(key: str) -> str:
    match key:
        case "username":
            return pgettext("detail of a person", "username")
        case "name":
            return pgettext("detail of a person", "name")
        case "email":
            return pgettext("detail of a person", "email")
        case "role":
            return pgettext("detail of a person", "role")
        case "category":
            return pgettext("detail of a person", "category")
        case "groups":
            return pgettext("detail of a person", "groups")
        case "sign-in":
            return pgettext("detail of a person", "sign-in")
    return key


def _format_value(key: str, value: Any) -> str:
    if key == "role" and value:
        return label_of(value).lower()
    return (", ".join(value) if isinstance(value, list) else str(value or "")) or _("none")
