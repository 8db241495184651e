"""Adds people to a site-wide group and removes them, which changes what is shared with them."""

from collections.abc import Sequence

from sqlalchemy import Select, select

from bookables.core.i18n import _
from bookables.core.messages import Message
from bookables.db import fetch_all
from bookables.errors import Invalid, raise_if_invalid
from bookables.models.courses import Course
from bookables.models.people import Group, GroupMapping, User
from bookables.services.changes.site_changes import site_change
from bookables.services.people import categories_and_groups, people_search, users


def get_group(actor: User, group_id: int) -> Group:
    group = categories_and_groups.get_category_or_group(actor, Group, group_id)
    assert isinstance(group, Group)
    return group


def members(actor: User, group_id: int) -> Select[User]:
    return users.visible(actor).where(User.groups.contains(get_group(actor, group_id)))


def directory_groups(group: Group) -> Sequence[str]:
    """Returns the directory groups whose members are put in this group when they sign in."""
    mapped = select(GroupMapping.directory_group).filter_by(group_id=group.id)
    return fetch_all(mapped.order_by(GroupMapping.id))


def change(actor: User, group_id: int, add: Sequence[str] = (), remove: Sequence[str] = ()) -> int:
    """Adds and removes people by username or address, and returns how many it changed.

    The change's notes name them, and the entries that were left out.
    """
    with site_change(actor) as outcome:
        group = get_group(actor, group_id)
        added = people_search.look_up(add, "add")
        inactive = fetch_all(members(actor, group_id).where(~User.active))
        removed = people_search.look_up(remove, "remove", even_inactive=inactive)
        if set(added.people) & set(removed.people):
            raise Invalid({"remove": _("Someone is in both lists.")})
        if not (added.people or removed.people):
            raise_if_invalid({"add": added.problem, "remove": removed.problem})
        joining = [user for user in added.people if group not in user.groups]
        leaving = [user for user in removed.people if group in user.groups]
        for user in (*joining, *leaving):
            names = sorted({each.name for each in user.groups} ^ {group.name})
            users.save_user(actor, users.UserDraft(user.username, groups=names))
        outcome.notes += _notes(group, joining, leaving)
        if unknown := added.unknown + removed.unknown:
            outcome.notes.append(Message("group_note.unknown", entries=unknown))
        if ambiguous := added.ambiguous + removed.ambiguous:
            outcome.notes.append(Message("group_note.ambiguous", entries=ambiguous))
        return len(joining) + len(leaving)


def _notes(group: Group, joining: Sequence[User], leaving: Sequence[User]) -> list[Message]:
    notes, courses = [], select(Course.name).filter_by(group_id=group.id, ended_at=None)
    for people, key, class_key in (
        (joining, "group_note.joining", "group_note.class_grows"),
        (leaving, "group_note.leaving", "group_note.class_shrinks"),
    ):
        if people:
            names = [user.display_name for user in people]
            notes.append(Message(key, count=len(names), group=group.name, people=names))
            notes += [Message(class_key, course=c) for c in fetch_all(courses.order_by(Course.id))]
    returning = [
        user.display_name
        for user in leaving
        if user.identity and group.id in user.identity.granted.get("groups", ())
    ]
    if returning and directory_groups(group):
        notes.append(Message("group_note.mapped", people=returning))
    return notes
