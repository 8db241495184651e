"""Users, categories and groups."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from sqlalchemy import func, select

from bookables.core.sharing import Role
from bookables.core.text import is_plain, text_problem
from bookables.db import db, writing
from bookables.errors import NotFound, reject
from bookables.models.people import Category, Group, User
from bookables.services import access, records

DEFAULT_CATEGORY = "default"
_USERNAME = re.compile(r"\w[\w.@+-]{0,79}")

Named = TypeVar("Named", Category, Group)


@dataclass(frozen=True)
class UserDraft:
    """None leaves a value as it is."""

    username: str
    name: str | None = None
    email: str | None = None
    role: Role | None = None
    category: str | None = None
    groups: Sequence[str] | None = None


def normal_username(username: str) -> str:
    return username.strip().lower()


def find_user(username: str) -> User | None:
    if not is_plain(username):
        return None
    return db.session.scalar(select(User).filter_by(username=normal_username(username)))


def get_user(username: str) -> User:
    if user := find_user(username):
        return user
    raise NotFound(f"There is no user named “{username}”.")


def has_admin() -> bool:
    query = select(User.id).where(User.role == Role.ADMIN, User.password_hash.is_not(None))
    return db.session.scalar(query.limit(1)) is not None


def find_named(kind: type[Named], name: str) -> Named | None:
    query = select(kind).where(func.lower(kind.name) == func.lower(name.strip()))
    return db.session.scalar(query.limit(1))


def named(kind: type[Named], name: str) -> Named:
    """The category or group of that name, created if need be."""
    if found := find_named(kind, name):
        return found
    created = kind(name=name.strip())
    db.session.add(created)
    db.session.flush()
    return created


def save_user(actor: User | None, draft: UserDraft) -> bool:
    """Creates or updates the user of that name. Returns whether anything changed."""
    username = normal_username(draft.username)
    with writing():
        access.require_admin(actor)
        _check(username, draft)
        user = find_user(username)
        is_new = user is None
        if user is None:
            category = named(Category, draft.category or DEFAULT_CATEGORY)
            user = User(username=username, category=category)
            db.session.add(user)
            db.session.flush()
        given = {"name": draft.name, "email": draft.email, "role": draft.role}
        changes = records.assign(user, {k: v for k, v in given.items() if v is not None})
        if draft.category and (category := named(Category, draft.category)) is not user.category:
            changes["category"] = [user.category.name, category.name]
            user.category = category
        if draft.groups is not None:
            groups = sorted({named(Group, name) for name in draft.groups}, key=lambda g: g.name)
            if set(groups) != set(user.groups):
                changes["groups"] = [[g.name for g in user.groups], [g.name for g in groups]]
                user.groups = groups
        if is_new or changes:
            verb = "Created" if is_new else "Changed"
            records.log(actor, f"{verb} the user {username}", changes=changes)
        return is_new or bool(changes)


def _check(username: str, draft: UserDraft) -> None:
    problems = {
        "name": text_problem(draft.name or "", 120, required=False),
        "email": text_problem(draft.email or "", 254, required=False),
        "category": None if draft.category is None else text_problem(draft.category, 80),
        "groups": next(filter(None, (text_problem(g, 80) for g in draft.groups or ())), None),
    }
    if not _USERNAME.fullmatch(username):
        problems["username"] = "Use 1 to 80 letters, digits and the signs . _ @ + -"
    if draft.email and not re.fullmatch(r"[^@\s]+@[^@\s]+", draft.email):
        problems["email"] = "That is not an e-mail address."
    reject(problems)
