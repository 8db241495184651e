"""Categories and groups: the two kinds of named set of people."""

from typing import Any

from sqlalchemy import ScalarSelect, Select, func, select

from bookables.core.text import text_problem
from bookables.db import db, writing
from bookables.errors import Conflict, Invalid, NotFound, reject
from bookables.models.people import Category, Group, User, memberships
from bookables.services.base import events, permissions
from bookables.services.people import users

CategoryOrGroup = Category | Group
KINDS: dict[str, type[CategoryOrGroup]] = {"categories": Category, "groups": Group}


def size_of(kind: type[CategoryOrGroup]) -> ScalarSelect[int]:
    owner = User.category_id if kind is Category else memberships.c.group_id
    return select(func.count()).where(owner == kind.id).correlate(kind).scalar_subquery()


def listing(actor: User, kind: type[CategoryOrGroup]) -> Select[Any]:
    permissions.require_admin(actor)
    return select(kind.id).add_columns(kind.name, size_of(kind).label("members"))


def get_circle(actor: User, kind: type[CategoryOrGroup], circle_id: int) -> CategoryOrGroup:
    permissions.require_admin(actor)
    found = db.session.get(kind, circle_id)
    if not isinstance(found, CategoryOrGroup):
        raise NotFound(f"There is no such {_word(kind)}.")
    return found


def save_circle(
    actor: User, kind: type[CategoryOrGroup], circle_id: int | None, name: str
) -> CategoryOrGroup:
    with writing():
        permissions.require_admin(actor)
        circle = kind() if circle_id is None else get_circle(actor, kind, circle_id)
        reject({"name": text_problem(name, 80)})
        if users.find_named(kind, name) not in (None, circle):  # type: ignore[type-var]
            raise Invalid({"name": f"Another {_word(kind)} has this name."})
        if changes := events.assign(circle, {"name": name.strip()}):
            verb = "Created" if circle_id is None else "Renamed"
            text = f"{verb} the {_word(kind)} “{circle.name}”"
            events.log(actor, text, changes=None if circle_id is None else changes)
        db.session.add(circle)
        return circle


def delete_circle(actor: User, kind: type[CategoryOrGroup], circle_id: int) -> None:
    """What was shared with it is no longer shared."""
    with writing():
        circle = get_circle(actor, kind, circle_id)
        if kind is Category and db.session.scalar(select(User.id).filter_by(category_id=circle_id)):
            raise Conflict("Everyone needs a category, so move its people to another first.")
        events.log(actor, f"Deleted the {_word(kind)} “{circle.name}”")
        db.session.delete(circle)


def _word(kind: type[CategoryOrGroup]) -> str:
    return kind.__name__.lower()
