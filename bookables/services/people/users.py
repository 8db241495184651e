"""Finds, creates and changes users, and limits what a manager may do to them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from sqlalchemy import ColumnElement, Select, delete, false, func, select, true
from sqlalchemy.orm import joinedload, selectinload

from bookables.core import max_lengths
from bookables.core.i18n import N_, _, translate
from bookables.core.messages import Message
from bookables.core.sharing import Role
from bookables.core.text import is_plain, text_problem
from bookables.db import db, require_writing, writing
from bookables.errors import Forbidden, Invalid, NotFound, raise_if_invalid
from bookables.models.feeds import Feed
from bookables.models.password_links import PasswordLink
from bookables.models.people import ApiToken, Category, Group, SignIn, User
from bookables.models.shares import ShareEntry
from bookables.services.base import events, permissions, site

DEFAULT_CATEGORY = "default"
MANAGED_ROLES = (Role.TEACHER, Role.USER)
OWN_ROLE = N_("You cannot change your own role. Ask another admin.")
LAST_ADMIN = N_("This is the last admin with a local password, and the site needs one.")
USERNAME = re.compile(r"\w[\w.@+-]{0,79}")

Named = TypeVar("Named", Category, Group)


@dataclass(frozen=True)
class UserDraft:
    """The values to give a user. A field that is None is left as it is."""

    username: str
    name: str | None = None
    email: str | None = None
    role: Role | None = None
    category: str | None = None
    groups: Sequence[str] | None = None


def normalize_username(username: str) -> str:
    return username.strip().lower()


def is_email_address(text: str) -> bool:
    """Returns whether the text is a single e-mail address, with no display name beside it."""
    return is_plain(text) and bool(re.fullmatch(r'[^@\s,;:<>()"\\]+@[^@\s,;:<>()"\\]+', text))


def find_user(username: str) -> User | None:
    if not is_plain(username):
        return None
    query = select(User).filter_by(username=normalize_username(username), erased_at=None)
    return db.session.scalar(query)


def get_user(username: str) -> User:
    if user := find_user(username):
        return user
    raise NotFound(_("There is no user named “%(name)s”.", name=username))


def has_admin() -> bool:
    """Returns whether any admin has a local password."""
    query = select(User.id).where(User.role == Role.ADMIN, User.password_hash.is_not(None))
    return db.session.scalar(query.limit(1)) is not None


def is_last_admin(user: User) -> bool:
    """Returns whether the user is the only admin who can sign in with a local password."""
    if not user.is_local_admin:
        return False
    others = db.session.scalars(select(User).where(User.role == Role.ADMIN, User.id != user.id))
    return not any(other.is_local_admin for other in others)


def find_named(kind: type[Named], name: str) -> Named | None:
    """Returns the category or group with this name in any letter case, or None."""
    query = select(kind).where(func.lower(kind.name) == func.lower(name.strip()))
    return db.session.scalar(query.limit(1))


def get_or_create_named(kind: type[Named], name: str) -> Named:
    """Returns the category or group with this name, and creates it if there is none."""
    require_writing()
    if found := find_named(kind, name):
        return found
    created = kind(name=name.strip())
    db.session.add(created)
    db.session.flush()
    return created


def save_user(actor: User | None, draft: UserDraft) -> bool:
    """Creates or updates the user of that name. Returns whether anything changed."""
    username = normalize_username(draft.username)
    with writing():
        check_draft(username, draft)
        user = find_user(username)
        if actor is not None and not actor.is_admin:
            draft = limit_to_manager(actor, user, draft)
        if actor is not None and user is actor and draft.role not in (None, actor.role):
            raise Invalid({"role": translate(OWN_ROLE)})
        if user is not None and draft.role not in (None, Role.ADMIN) and is_last_admin(user):
            raise Invalid({"role": translate(LAST_ADMIN)})
        is_new = user is None
        if user is None:
            category = get_or_create_named(Category, draft.category or DEFAULT_CATEGORY)
            user = User(username=username, category=category)
            db.session.add(user)
            db.session.flush()
        given = {"name": draft.name, "email": draft.email, "role": draft.role}
        changes = events.assign(user, {k: v for k, v in given.items() if v is not None})
        if (
            draft.category
            and (category := get_or_create_named(Category, draft.category)) is not user.category
        ):
            changes["category"] = [user.category.name, category.name]
            user.category = category
        if draft.groups is not None:
            groups = sorted(
                {get_or_create_named(Group, name) for name in draft.groups}, key=lambda g: g.name
            )
            if set(groups) != set(user.groups):
                changes["groups"] = [[g.name for g in user.groups], [g.name for g in groups]]
                user.groups = groups
        if is_new or changes:
            key = "people_event.created" if is_new else "people_event.changed"
            events.log(actor, Message(key, username=username), changes=changes, about=user)
        return is_new or bool(changes)


def visible(actor: User) -> Select[User]:
    permissions.require_staff(actor)
    related = (joinedload(User.category), joinedload(User.identity), selectinload(User.groups))
    query = select(User).filter_by(erased_at=None)
    return query.where(permissions.visible_to(actor, User.id)).options(*related)


def get_visible(actor: User, user_id: int) -> User:
    if user := db.session.scalar(visible(actor).filter_by(id=user_id)):
        return user
    raise NotFound(_("There is no such person."))


def may_manage(actor: User, user: User) -> bool:
    in_category = actor.role is Role.MANAGER and user.category_id == actor.category_id
    return actor.is_admin or (in_category and user.role in MANAGED_ROLES)


def managed_by(actor: User) -> ColumnElement[bool]:
    """Returns `may_manage` as a condition on users."""
    if actor.role is Role.MANAGER:
        return (User.category_id == actor.category_id) & User.role.in_(MANAGED_ROLES)
    return true() if actor.is_admin else false()


def require_managing(actor: User, user: User) -> None:
    if not may_manage(actor, user):
        raise Forbidden(_("Only an admin can change that person."))


def create_user(actor: User, draft: UserDraft) -> User:
    with writing():
        permissions.require_staff(actor)
        if find_user(draft.username):
            raise Invalid({"username": _("Someone has this username.")})
        save_user(actor, draft)
        return get_user(draft.username)


def revoke_access(user: User) -> None:
    """Deletes the user's sign-ins, API tokens, calendar feeds and password links."""
    require_writing()
    for table in (SignIn, ApiToken, Feed, PasswordLink):
        db.session.execute(delete(table).filter_by(user_id=user.id))


def set_timezone(user: User, name: str | None) -> None:
    """Sets the user's time zone. With None, the user follows the site's."""
    raise_if_invalid({"timezone": name and site.zone_problem(name)})
    with writing():
        if changes := events.assign(user, {"timezone": name}):
            events.log(user, Message("people_event.zone_changed"), changes=changes, about=user)


def limit_to_manager(actor: User, user: User | None, draft: UserDraft) -> UserDraft:
    """Checks a manager's draft, and returns it with the manager's own category filled in.

    A manager may not change who is in a group that has members from other categories, or in an
    empty group that is on a share list. That would hand out access which admins gave to others.
    Nor may they change the address of someone who has a password, since a link that replaces the
    password can be mailed to it.
    """
    permissions.require_staff(actor)
    if user is not None:
        require_managing(actor, user)
        if user.password_hash and draft.email not in (None, user.email):
            problem = _("Only an admin can change the address of someone who has a password.")
            raise Invalid({"email": problem})
    if draft.role not in (None, *MANAGED_ROLES):
        raise Invalid({"role": _("A manager can make only users and teachers.")})
    if draft.category and find_named(Category, draft.category) is not actor.category:
        raise Invalid({"category": _("A manager can place people only in their own category.")})
    if draft.groups is not None:
        wanted = {group for name in draft.groups if (group := find_named(Group, name))}
        for group in wanted ^ set(user.groups if user else ()):
            members = select(User.category_id).where(User.groups.contains(group)).distinct()
            categories = set(db.session.scalars(members))
            shared = db.session.scalar(select(ShareEntry.id).filter_by(group_id=group.id).limit(1))
            if categories - {actor.category_id} or (shared and not categories):
                problem = _("Only an admin can change who is in “%(name)s”.", name=group.name)
                raise Invalid({"groups": problem})
    return replace(draft, category=actor.category.name)


def check_draft(username: str, draft: UserDraft) -> None:
    """Raises `Invalid` with a message for each field of the draft that is not acceptable."""
    problems = {
        "name": text_problem(draft.name or "", max_lengths.DISPLAY_NAME, required=False),
        "email": text_problem(draft.email or "", max_lengths.EMAIL, required=False),
        "category": None
        if draft.category is None
        else text_problem(draft.category, max_lengths.NAME),
        "groups": next(
            filter(None, (text_problem(g, max_lengths.NAME) for g in draft.groups or ())), None
        ),
    }
    if not USERNAME.fullmatch(username):
        problems["username"] = _("Use 1 to 80 letters, digits and the signs . _ @ + -")
    if draft.email and not is_email_address(draft.email):
        problems["email"] = _("That is not an e-mail address.")
    raise_if_invalid(problems)
