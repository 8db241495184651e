"""Lists, creates, renames and deletes categories and groups, which are named sets of people."""

from typing import Any

from sqlalchemy import ScalarSelect, Select, func, select

from bookables.core import max_lengths
from bookables.core.i18n import N_, _, translate
from bookables.core.messages import Message
from bookables.core.text import text_problem
from bookables.db import db, fetch_all, writing
from bookables.errors import Conflict, Invalid, NotFound, raise_if_invalid
from bookables.models.people import Category, Group, User, memberships
from bookables.services.base import events, permissions
from bookables.services.people import users

CategoryOrGroup = Category | Group
KINDS: dict[str, type[CategoryOrGroup]] = {"categories": Category, "groups": Group}

_CREATED = {Category: "people_event.category_created", Group: "people_event.group_created"}
_RENAMED = {Category: "people_event.category_renamed", Group: "people_event.group_renamed"}
_DELETED = {Category: "people_event.category_deleted", Group: "people_event.group_deleted"}
_MISSING = {Category: N_("There is no such category."), Group: N_("There is no such group.")}
_TAKEN = {
    Category: N_("Another category has this name."),
    Group: N_("Another group has this name."),
}


def member_count(kind: type[CategoryOrGroup]) -> ScalarSelect[int]:
    """Returns a subquery that counts the members of each category or group."""
    owner = User.category_id if kind is Category else memberships.c.group_id
    counted = select(func.count()).where(owner == kind.id)
    if kind is Category:
        counted = counted.where(User.erased_at.is_(None))
    return counted.correlate(kind).scalar_subquery()


def listing(actor: User, kind: type[CategoryOrGroup]) -> Select[Any]:
    permissions.require_admin(actor)
    return select(kind.id).add_columns(kind.name, member_count(kind).label("members"))


def get_category_or_group(actor: User, kind: type[CategoryOrGroup], row_id: int) -> CategoryOrGroup:
    permissions.require_admin(actor)
    found = db.session.get(kind, row_id)
    if not isinstance(found, CategoryOrGroup):
        raise NotFound(translate(_MISSING[kind]))
    return found


def save_category_or_group(
    actor: User, kind: type[CategoryOrGroup], row_id: int | None, name: str
) -> CategoryOrGroup:
    """Renames the category or group, or creates one if `row_id` is None."""
    with writing():
        permissions.require_admin(actor)
        row = kind() if row_id is None else get_category_or_group(actor, kind, row_id)
        raise_if_invalid({"name": text_problem(name, max_lengths.NAME)})
        if users.find_named(kind, name) not in (None, row):  # type: ignore[type-var]
            raise Invalid({"name": translate(_TAKEN[kind])})
        if changes := events.assign(row, {"name": name.strip()}):
            if row_id is None:
                events.log(actor, Message(_CREATED[kind], name=row.name))
            else:
                events.log(actor, Message(_RENAMED[kind], name=row.name), changes=changes)
        db.session.add(row)
        return row


def delete_category_or_group(actor: User, kind: type[CategoryOrGroup], row_id: int) -> None:
    """Deletes the category or group, and with it every share that names it."""
    with writing():
        row = get_category_or_group(actor, kind, row_id)
        if isinstance(row, Category):
            _empty_category(row)
        events.log(actor, Message(_DELETED[kind], name=row.name))
        db.session.delete(row)


def _empty_category(category: Category) -> None:
    """Moves its erased accounts, which no admin can, and refuses if anyone else is in it."""
    inside = fetch_all(select(User).filter_by(category_id=category.id))
    if not inside:
        return
    default = users.get_or_create_named(Category, users.DEFAULT_CATEGORY)
    if default is category or not all(user.erased_at for user in inside):
        raise Conflict(_("Everyone needs a category, so move its people to another first."))
    for user in inside:
        user.category = default
    db.session.flush()
