"""Lists the deleted desktops whose disks are still kept, brings them back, and purges them."""

from collections.abc import Sequence
from itertools import count

from sqlalchemy import Select, select
from sqlalchemy.orm import joinedload

from bookables import clock
from bookables.core import max_lengths
from bookables.core.i18n import N_, _
from bookables.core.messages import Message
from bookables.core.sharing import Role
from bookables.db import db, fetch_all, writing
from bookables.errors import Conflict, NotFound
from bookables.models.courses import Course
from bookables.models.desktops import Desktop, Power
from bookables.models.people import User
from bookables.services.base import events, permissions, task_schedule
from bookables.services.desktops import desktop_limits, desktops, node_moves
from bookables.services.people import teaching
from bookables.services.storage import purging


def visible(actor: User) -> Sequence[Desktop]:
    """Returns the deleted desktops that the actor may bring back, newest first."""
    related = map(joinedload, (Desktop.owner, Desktop.template, Desktop.version))
    query = _visible(actor).options(*related)
    return fetch_all(query.order_by(Desktop.deleted_at.desc(), Desktop.id))


def any_visible(actor: User) -> bool:
    return bool(fetch_all(_visible(actor).with_only_columns(Desktop.id).limit(1)))


def _visible(actor: User) -> Select[Desktop]:
    """Staff see their people's, and teachers their classes'.

    An owner cannot undo what one of those decided, except for the end of a term.
    """
    allowed = permissions.visible_to(actor, Desktop.owner_id)
    if actor.role not in (Role.ADMIN, Role.MANAGER):
        allowed &= Desktop.owner_may_bring_back
    if teaching.may_teach(actor):
        allowed |= Desktop.course_id.in_(select(Course.id).where(teaching.taught_by(actor)))
    return select(Desktop).where(allowed, Desktop.kept_until > clock.now())


def bring_back(actor: User, desktop_id: int) -> Desktop:
    """Makes the desktop usable again, with its disks and restore points but no bookings.

    It stays in its class if that goes on, and otherwise becomes its owner's own. It gets a number
    after its name if that has been taken.
    """
    with writing():
        desktop = _get(actor, desktop_id)
        undefining = task_schedule.pending_undefine(desktop)
        if undefining and not desktop.released:
            raise Conflict(
                _(
                    "%(node)s is not answering, and may still be running %(desktop)s.",
                    node=desktop.node.name,
                    desktop=desktop.name,
                )
                if desktop.node.error
                else _(
                    "%(desktop)s is still being shut down. Try again in a moment.",
                    desktop=desktop.name,
                )
            )
        task_schedule.skip(undefining, N_("The desktop was brought back."))
        node = node_moves.next_node(desktop)
        if node.deleted_at:
            raise Conflict(_("Its disks are on %(node)s, which has been removed.", node=node.name))
        if not _can_rejoin_class(desktop):
            desktop.course_id = None
        if desktop.course_id is None and not actor.is_admin:
            disk_gib = desktop.total_disk_gib + sum(p.size_gib for p in purging.points_of(desktop))
            desktop_limits.check(
                desktop.owner, desktops=1, memory_mib=desktop.memory_mib, disk_gib=disk_gib
            )
        desktop.name = _free_name(desktop.name)
        desktop.deleted_at = desktop.kept_until = None
        desktop.power, desktop.seed_outdated = Power.NOT_CREATED, True
        node_moves.assign_to_node(desktop, node)
        event = Message("desktop_event.brought_back", desktop=desktop.name)
        events.log(actor, event, about=desktop.owner)
        if actor.id != desktop.owner_id:
            notice = Message("desktop.brought_back", actor=actor.display_name, desktop=desktop.name)
            events.notify(desktop.owner_id, "changed", notice, path=f"/desktops/{desktop.id}")
        return desktop


def purge(actor: User, desktop_id: int) -> None:
    """Erases a deleted desktop's disks now."""
    permissions.require_admin(actor)
    with writing():
        desktop = _get(actor, desktop_id)
        purging.purge_desktop(desktop)
        events.log(
            actor, Message("desktop_event.purged", desktop=desktop.name), about=desktop.owner
        )


def _get(actor: User, desktop_id: int) -> Desktop:
    if found := fetch_all(_visible(actor).filter_by(id=desktop_id)):
        return found[0]
    raise NotFound(_("There is no such deleted desktop. It may have been brought back or erased."))


def _can_rejoin_class(desktop: Desktop) -> bool:
    course = db.session.get(Course, desktop.course_id) if desktop.course_id else None
    if course is None or course.ended_at:
        return False
    return not fetch_all(teaching.desktops_of(course).filter_by(owner_id=desktop.owner_id))


def _free_name(name: str) -> str:
    others = (f"{name[: max_lengths.DESKTOP_NAME - 6]}-{number}" for number in count(2))
    if desktops.find_named(name) is None:
        return name
    return next(other for other in others if desktops.find_named(other) is None)
