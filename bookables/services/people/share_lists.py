"""Converts share lists between their stored form and the names that people type and read."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, tzinfo

from sqlalchemy import func, select

from bookables.core import max_lengths
from bookables.core.i18n import ENGLISH, _, in_language
from bookables.core.messages import Message
from bookables.core.sharing import Role, Share, ShareKind
from bookables.core.text import text_problem
from bookables.db import db, require_writing
from bookables.errors import Invalid, raise_if_invalid
from bookables.models.people import Category, Group, User
from bookables.models.shares import ShareList
from bookables.services.base import permissions, wording
from bookables.services.people import users

_TABLES = {
    ShareKind.CATEGORY: (Category.id, Category.name),
    ShareKind.GROUP: (Group.id, Group.name),
    ShareKind.USER: (User.id, User.username),
}


@dataclass(frozen=True)
class ShareNames:
    """A share list that gives its categories, groups and users by name instead of by id."""

    everyone: bool = False
    roles: Sequence[Role] = ()
    categories: Sequence[str] = ()
    groups: Sequence[str] = ()
    users: Sequence[str] = ()
    # Maps a share's key (see `key_of`) to the time at which the share ends.
    expires: Mapping[str, datetime] = field(default_factory=dict)

    @property
    def entries(self) -> list[tuple[ShareKind, str]]:
        named: dict[ShareKind, Sequence[str]] = {
            ShareKind.EVERYONE: [""] if self.everyone else [],
            ShareKind.ROLE: self.roles,
            ShareKind.CATEGORY: self.categories,
            ShareKind.GROUP: self.groups,
            ShareKind.USER: self.users,
        }
        return [(kind, name) for kind, names in named.items() for name in names]

    def words(self, zone: tzinfo) -> list[str]:
        """A phrase for each share, such as “Group CAD 101”, with its expiry if it has one."""
        return [wording.word(p, zone) if isinstance(p, Message) else p for p in self.phrases]

    @property
    def phrases(self) -> list[Message | str]:
        """The same as `words`, but a share that expires is a message that is not yet worded."""
        found: list[Message | str] = []
        for kind, name in self.entries:
            label, end = share_label(kind, name), self.expires.get(key_of(kind, name))
            found.append(Message("people.share_until", share=label, end=end) if end else label)
        return found


def key_of(kind: ShareKind, name: str) -> str:
    """Returns the key of a share in `ShareNames.expires`, such as `group:CAD 101`."""
    return f"{kind}:{name}"


def share_label(kind: ShareKind, name: str) -> str:
    """Returns the label of a share, such as “Teachers” or “Group CAD 101”."""
    match kind:
        case ShareKind.ROLE:
            return _role_label(Role(name))
        case ShareKind.CATEGORY:
            return _("Category %(name)s", name=name)
        case ShareKind.GROUP:
            return _("Group %(name)s", name=name)
        case ShareKind.USER:
            return _("User %(name)s", name=name)
    return _("Everyone")


def _role_label(role: Role) -> str:
    return {
        Role.ADMIN: _("Admins"),
        Role.MANAGER: _("Managers"),
        Role.TEACHER: _("Teachers"),
        Role.USER: _("Users"),
    }[role]


def resolve(names: ShareNames) -> list[Share]:
    """Turns names into shares. A category or group that does not exist yet is created."""
    require_writing()
    if unlisted := names.expires.keys() - {key_of(*entry) for entry in names.entries}:
        problem = _("“%(share)s” has an end, but is not in the list.", share=min(unlisted))
        raise Invalid({"share": problem})
    return [
        Share(kind, _target(kind, name), names.expires.get(key_of(kind, name)))
        for kind, name in names.entries
    ]


def names_of(
    shares: Collection[Share], name_of: Callable[[Share], str] | None = None
) -> ShareNames:
    """Turns shares into names.

    To convert many share lists with few queries, make one `name_lookup` for all their shares and
    pass it as `name_of`.
    """
    name_of = name_of or name_lookup(shares)
    named = {kind: sorted(name_of(s) for s in shares if s.kind is kind) for kind in ShareKind}
    return ShareNames(
        everyone=bool(named[ShareKind.EVERYONE]),
        roles=[role for role in Role if role in named[ShareKind.ROLE]],
        categories=named[ShareKind.CATEGORY],
        groups=named[ShareKind.GROUP],
        users=named[ShareKind.USER],
        expires={key_of(s.kind, name_of(s)): s.expires_at for s in shares if s.expires_at},
    )


def name_lookup(shares: Collection[Share]) -> Callable[[Share], str]:
    """Returns a function that names the target of any of these shares, with no further query."""
    names: dict[tuple[ShareKind, object], str] = {}
    for kind, (key, name) in _TABLES.items():
        if targets := {share.target for share in shares if share.kind is kind}:
            rows = db.session.execute(select(key, name).where(key.in_(targets)))
            names |= {(kind, target): found for target, found in rows}
    return lambda share: names.get((share.kind, share.target), str(share.target or ""))


def _target(kind: ShareKind, name: str) -> Role | int | None:
    if kind in (ShareKind.EVERYONE, ShareKind.ROLE):
        return Role(name) if name else None
    raise_if_invalid({"share": text_problem(name, max_lengths.NAME)})
    if kind is ShareKind.CATEGORY:
        return users.get_or_create_named(Category, name).id
    if kind is ShareKind.GROUP:
        return users.get_or_create_named(Group, name).id
    if user := users.find_user(name):
        return user.id
    raise Invalid({"share": _("There is no user named “%(name)s”.", name=name)})


def replace(share_list: ShareList, names: ShareNames) -> dict[str, list[object]]:
    """Replaces the list's shares, and returns the change, if there is one, for the event log."""
    require_writing()
    shares = resolve(names)
    with in_language(ENGLISH):
        before = names_of(share_list.shares).phrases
        share_list.replace(shares)
        after = names_of(share_list.shares).phrases
    return {} if before == after else {"share": [before, after]}


def search(actor: User, text: str, each: int = 6) -> list[tuple[ShareKind, str, str]]:
    """Finds up to `each` categories, groups and users that match the text.

    Each result has a kind, a name and, for a user, their full name.
    """
    permissions.require_admin(actor)
    found = []
    for kind, table in ((ShareKind.CATEGORY, Category), (ShareKind.GROUP, Group)):
        query = select(table.name).where(table.name.icontains(text, autoescape=True))
        found += [(kind, n, "") for n in db.session.scalars(query.order_by(table.name).limit(each))]
    users = select(User.username, User.name).where(
        User.username.icontains(text, autoescape=True) | User.name.icontains(text, autoescape=True),
        User.erased_at.is_(None),
    )
    closest = users.order_by(func.length(User.username), User.username).limit(each)
    return found + [(ShareKind.USER, *row) for row in db.session.execute(closest)]
