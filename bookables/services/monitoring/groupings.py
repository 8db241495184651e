"""Decides under which rows of a report a booking or a desktop counts."""

from collections import defaultdict
from collections.abc import Callable
from enum import StrEnum
from typing import Any, NamedTuple

from sqlalchemy import SQLColumnExpression, select

from bookables.core.i18n import _
from bookables.db import fetch_rows, without_index
from bookables.models.bookings import Booking
from bookables.models.courses import Course
from bookables.models.desktops import Desktop
from bookables.models.hardware import Resource
from bookables.models.people import Category, Group, User, memberships


class Grouping(StrEnum):
    CATEGORY = "category"
    GROUP = "group"
    PROFILE = "profile"
    CLASS = "class"
    PERSON = "person"


class Label(NamedTuple):
    """Names one row of a report."""

    name: str
    # This tells apart rows with the same name. It is a username, a profile or a class's id.
    code: str = ""


def key_column(by: Grouping, model: type[Booking] | type[Desktop]) -> SQLColumnExpression[Any]:
    """Returns the column by which the database adds up the model's rows."""
    keys = {Grouping.PROFILE: model.resource_id, Grouping.CLASS: model.course_id}
    # SQLite would otherwise read the whole table in the key's order, to save itself a sort.
    return without_index(keys.get(by, model.owner_id))


def labeller(by: Grouping) -> Callable[[int | None], list[Label]]:
    """Returns a function that gives the rows for a value of `key_column`.

    People count under their present category, and in each of their groups.
    """
    match by:
        case Grouping.CATEGORY | Grouping.GROUP:
            categories = select(User.id, Category.name).join(Category)
            groups = select(memberships.c.user_id, Group.name).join(Group)
            rows = fetch_rows(groups if by is Grouping.GROUP else categories)
            named = [(key, Label(name)) for key, name in rows]
        case Grouping.PROFILE:
            resources = fetch_rows(select(Resource.id, Resource.name, Resource.profile))
            named = [(key, Label(name, profile)) for key, name, profile in resources]
        case Grouping.CLASS:
            courses = fetch_rows(select(Course.id, Course.name))
            named = [(key, Label(name, str(key))) for key, name in courses]
        case Grouping.PERSON:
            people = fetch_rows(select(User.id, User.name, User.username).filter_by(erased_at=None))
            named = [(key, Label(name or username, username)) for key, name, username in people]
    labels: dict[int | None, list[Label]] = defaultdict(list)
    for key, label in named:
        labels[key].append(label)
    rest = {Grouping.CLASS: _("(Outside classes)"), Grouping.PERSON: _("(Erased people)")}
    unnamed = [Label(rest.get(by, _("(No group)")))]
    return lambda key: labels.get(key, unnamed)
