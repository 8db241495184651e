"""Keeps the accounts of people who sign in through LDAP or OpenID Connect.

Group mappings turn their directory groups into a role, a category and groups on the site.
"""

import itertools
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

from sqlalchemy import Select, delete, select
from sqlalchemy.orm import joinedload

from bookables.core import max_lengths
from bookables.core.messages import Message
from bookables.core.sharing import Role
from bookables.core.text import is_plain, text_problem
from bookables.db import db, fetch_all, writing
from bookables.errors import Conflict, Forbidden, NotFound, raise_if_invalid
from bookables.models.people import Category, Group, GroupMapping, Identity, SignIn, User
from bookables.services.base import events, permissions
from bookables.services.people import campus_servers, users

LDAP = "ldap"
_ROLES_HIGHEST_FIRST = (Role.ADMIN, Role.MANAGER, Role.TEACHER, Role.USER)
# Returns the block in which a user's role, category or groups are to be changed.
Regrouping = Callable[[User], AbstractContextManager[object]]


@dataclass(frozen=True)
class CampusPerson:
    """What the directory or the OpenID provider says about a person."""

    issuer: str
    # This is the issuer's id for the person. It never changes, and is never given to anyone else.
    subject: str
    username: str
    name: str = ""
    email: str = ""
    groups: Sequence[str] = ()


def is_sign_in_enabled() -> bool:
    """Returns whether sign-in through LDAP or OpenID Connect is turned on."""
    return any(
        campus_servers.load(kind).enabled for kind in (campus_servers.Ldap, campus_servers.Oidc)
    )


def sync_account(person: CampusPerson, regrouping: Regrouping) -> User:
    """Returns the account of a person whom the campus has signed in, after updating it.

    At their first sign-in, an account is created or an existing one is linked. Sign-ins call
    this through `changes.campus_sign_in`, which looks after the person's bookings.
    """
    if text_problem(person.subject, max_lengths.EXTERNAL_NAME):
        raise Forbidden("The campus gave no usable id for you. Ask an admin.")
    with writing():
        key = {"issuer": person.issuer, "subject": person.subject}
        identity = db.session.scalar(select(Identity).filter_by(**key))
        if identity is None:
            identity = _account_for(person).identity = Identity(**key, granted={})
            db.session.flush()
        user = identity.user
        if not user.active:
            raise Forbidden("Your account here is deactivated. Ask an admin.")
        changes = events.assign(user, _details(user, person)) | _apply_mappings(
            identity, person.groups, regrouping
        )
        if changes:
            event = Message("people_event.changed_by_campus", username=user.username)
            events.log(None, event, changes=changes, about=user)
        return user


def set_awaits_identity(actor: User, user_id: int, expected: bool) -> None:
    """Sets whether the next campus sign-in with the user's username is linked to their account.

    Turning this off also removes an existing link, and signs the user out.
    """
    with writing():
        permissions.require_admin(actor)
        user = users.get_visible(actor, user_id)
        if expected and (user.is_admin or user.identity):
            raise Conflict("That is only for a local account that is not an admin's.")
        if not expected and user.identity:
            if user is actor:
                raise Conflict("You would be locked out. Ask another admin.")
            user.identity = None
            db.session.execute(delete(SignIn).filter_by(user_id=user.id))
            events.log(actor, Message("people_event.unlinked", username=user.username), about=user)
        if changes := events.assign(user, {"awaits_identity": expected}):
            events.log(
                actor,
                Message("people_event.changed", username=user.username),
                changes=changes,
                about=user,
            )


def mappings(actor: User) -> Select[GroupMapping]:
    permissions.require_admin(actor)
    related = map(joinedload, (GroupMapping.category, GroupMapping.group))
    return select(GroupMapping).options(*related)


def add_mapping(
    actor: User, directory_group: str, role: Role | None = None, category: str = "", group: str = ""
) -> GroupMapping:
    with writing():
        permissions.require_admin(actor)
        problems = {
            "directory_group": text_problem(directory_group, max_lengths.DIRECTORY_GROUP),
            "role": None if role or category or group else "Give a role, a category or a group.",
            "category": category and text_problem(category, max_lengths.NAME),
            "group": group and text_problem(group, max_lengths.NAME),
        }
        raise_if_invalid(problems)
        mapping = GroupMapping(directory_group=directory_group.strip(), role=role)
        mapping.category = users.get_or_create_named(Category, category) if category else None
        mapping.group = users.get_or_create_named(Group, group) if group else None
        db.session.add(mapping)
        given = {"role": role, "category": category, "group": group}
        changes = {key: [None, value] for key, value in given.items() if value}
        events.log(
            actor, Message("people_event.mapping_added", group=directory_group), changes=changes
        )
        return mapping


def remove_mapping(actor: User, mapping_id: int) -> None:
    with writing():
        mapping = db.session.scalar(mappings(actor).where(GroupMapping.id == mapping_id))
        if mapping is None:
            raise NotFound("There is no such mapping.")
        events.log(actor, Message("people_event.mapping_removed", group=mapping.directory_group))
        db.session.delete(mapping)


def matching_mappings(groups: Iterable[str]) -> list[GroupMapping]:
    """Returns the mappings that apply to these directory groups, oldest first.

    A mapping can give a group's whole distinguished name, or only its first value: `staff` matches
    `cn=staff,ou=groups`.
    """
    names = set()
    for group in groups:
        names.add(_comparable(group))
        if first := re.match(r"[A-Za-z]+\s*=((?:\\.|[^,\\])+),", group):
            names.add(_comparable(first[1]))
    known = fetch_all(select(GroupMapping).order_by(GroupMapping.id))
    return [mapping for mapping in known if _comparable(mapping.directory_group) in names]


def _comparable(name: str) -> str:
    """Returns the name in a form that ignores letter case, spacing and LDAP escapes."""
    unescaped = re.sub(r"\\([2-7][0-9A-Fa-f])|\\([^\w])", _unescape, name)
    return re.sub(r" ?([,=]) ?", r"\1", " ".join(unescaped.split())).casefold()


def _unescape(found: re.Match[str]) -> str:
    letter = found[2] or chr(int(found[1], 16))
    # An escaped comma must remain different from the commas between a name's parts. Otherwise
    # someone could name a group so that it passes for another.
    return f"\\{letter}" if letter == "," else letter


def _account_for(person: CampusPerson) -> User:
    """Returns the account that waits for this person's first sign-in, or creates a new one."""
    wanted = _username(person)
    user = users.find_user(wanted)
    # A username that had to be shortened or cleaned could match someone else's account.
    exact = wanted == users.normalize_username(person.username)
    if user and exact and user.awaits_identity and not (user.identity or user.is_admin):
        user.awaits_identity, user.password_hash = False, None
        # Whoever used the account's password until now may be a different person.
        users.revoke_access(user)
        events.log(None, Message("people_event.linked", username=user.username), about=user)
        return user
    names = itertools.chain([wanted], (f"{wanted[:70]}.{n}" for n in itertools.count(2)))
    free = next(name for name in names if users.find_user(name) is None)
    user = User(username=free, category=users.get_or_create_named(Category, users.DEFAULT_CATEGORY))
    db.session.add(user)
    db.session.flush()
    events.log(None, Message("people_event.created_by_campus", username=free), about=user)
    if free != wanted:
        events.notify_admins("namesake", Message("people.namesake", wanted=wanted, username=free))
    return user


def _username(person: CampusPerson) -> str:
    cleaned = re.sub(r"[^\w.@+-]+", "-", users.normalize_username(person.username))
    return cleaned.lstrip(".@+-")[:80] or "person"


def _details(user: User, person: CampusPerson) -> dict[str, str]:
    """Returns the values to update. One that is missing or unusable is left out, and so kept."""
    details = {}
    if (name := " ".join(person.name.split())[:120]) and is_plain(name):
        details["name"] = name
    if users.is_email_address(person.email) and len(person.email) <= 254:
        details["email"] = person.email
    if users.find_user(username := _username(person)) is None:
        details["username"] = username
    return details


def _apply_mappings(
    identity: Identity, directory_groups: Sequence[str], regrouping: Regrouping
) -> events.Changes:
    """Gives the user the role, category and groups from the mappings that match now.

    What earlier mappings gave is taken back. Groups that the user was given by hand are kept, and
    so are a role and a category that no mapping sets.
    """
    user, before, matched = identity.user, identity.granted, matching_mappings(directory_groups)
    role = min((m.role for m in matched if m.role), key=_ROLES_HIGHEST_FIRST.index, default=None)
    category = next((m.category for m in matched if m.category), None)
    groups = {m.group for m in matched if m.group}
    identity.granted = {
        "role": role,
        "category": category.id if category else None,
        "groups": sorted(group.id for group in groups),
    }
    if role is None and user.role == before.get("role"):
        role = Role.USER
    if category is None and user.category_id == before.get("category"):
        category = users.get_or_create_named(Category, users.DEFAULT_CATEGORY)
    groups |= {group for group in user.groups if group.id not in before.get("groups", [])}
    role, category = role or user.role, category or user.category
    if (role, category, groups) == (user.role, user.category, set(user.groups)):
        return {}
    with regrouping(user):
        changes = events.assign(user, {"role": role})
        if category is not user.category:
            changes["category"] = [user.category.name, category.name]
            user.category = category
        if groups != set(user.groups):
            changes["groups"] = [sorted(g.name for g in some) for some in (user.groups, groups)]
            user.groups = list(groups)
    return changes
