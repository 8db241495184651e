"""Decides who may see a class and who may manage it, and finds its members and desktops."""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, Select, select, true

from bookables.core.i18n import _
from bookables.core.sharing import Role
from bookables.db import db, fetch_all
from bookables.errors import Conflict, Forbidden, NotFound
from bookables.models.courses import Course
from bookables.models.desktops import Desktop
from bookables.models.people import Group, User


def may_teach(user: User) -> bool:
    return user.active and user.role in (Role.TEACHER, Role.ADMIN)


def require_teacher(actor: User) -> None:
    if not may_teach(actor):
        raise Forbidden(_("Only a teacher or an admin can do that."))


def may_manage_course(actor: User, course: Course) -> bool:
    """Returns whether the actor may manage the class, as one of its teachers or as an admin."""
    return actor.is_admin or (may_teach(actor) and actor in course.teachers)


def taught_by(user: User) -> ColumnElement[bool]:
    """Returns a condition that selects the classes which the user teaches or co-teaches."""
    return (Course.teacher_id == user.id) | Course.co_teachers.any(User.id == user.id)


def visible(actor: User) -> Select[Course]:
    """Returns a query for the classes that the actor teaches or attends, or all for an admin.

    A member may see only a class's dates. Use `get_taught_course` before showing its people.
    """
    attended = select(Desktop.course_id).filter_by(owner_id=actor.id, deleted_at=None)
    mine = true() if actor.is_admin else taught_by(actor) | Course.id.in_(attended)
    return select(Course).where(mine)


def has_classes(actor: User) -> bool:
    """Returns whether the actor may teach, or can see at least one class."""
    return may_teach(actor) or db.session.scalar(visible(actor).limit(1)) is not None


def get_course(actor: User, course_id: int) -> Course:
    if course := db.session.scalar(visible(actor).where(Course.id == course_id)):
        return course
    raise NotFound(_("There is no such class."))


def get_taught_course(actor: User, course_id: int, *, changing: bool = True) -> Course:
    """Returns a class that the actor may manage. If `changing`, its term must not have ended."""
    course = get_course(actor, course_id)
    if not may_manage_course(actor, course):
        raise Forbidden(_("Only the class's teachers and admins can do that."))
    if changing and course.ended_at:
        raise Conflict(_("This class's term has ended."))
    return course


def members(group: Group | None, teachers: Sequence[User]) -> list[User]:
    """Returns the group's active users who are not among the teachers, by username."""
    if group is None:
        return []
    query = select(User).where(User.active, User.groups.any(Group.id == group.id))
    return [user for user in fetch_all(query.order_by(User.username)) if user not in teachers]


def desktops_of(course: Course) -> Select[Desktop]:
    query = select(Desktop).filter_by(course_id=course.id, deleted_at=None)
    return query.order_by(Desktop.name)
