"""Each category's limits on the desktops that a person creates for themselves."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import joinedload

from bookables.core.i18n import _, format_number
from bookables.core.messages import Message
from bookables.core.text import number_problem
from bookables.db import db, fetch_all, writing
from bookables.errors import Conflict, NotFound, raise_if_invalid
from bookables.models.desktops import Desktop
from bookables.models.disks import RestorePoint
from bookables.models.people import Category, User
from bookables.services.base import events, permissions

LIMITS = ("max_desktops", "max_memory_gib", "max_disk_gib")
# Every desktop takes disk space, so this limit applies where no admin has set one.
MOST_DESKTOPS = 25


@dataclass(frozen=True)
class DesktopUsage:
    desktops: int
    memory_mib: int
    disk_gib: int


def usage_of(user: User) -> DesktopUsage:
    """Adds up the user's own desktops, with their restore points. A class's do not count."""
    owned = select(Desktop).filter_by(owner_id=user.id, deleted_at=None, course_id=None)
    found = fetch_all(owned.options(joinedload(Desktop.version)))
    memory, disk = sum(d.memory_mib for d in found), sum(d.total_disk_gib for d in found)
    points = select(RestorePoint).where(RestorePoint.desktop_id.in_([d.id for d in found]))
    disk += sum(p.size_gib for p in fetch_all(points.options(joinedload(RestorePoint.version))))
    return DesktopUsage(len(found), memory, disk)


def has_room(user: User, disk_gib: int) -> bool:
    """Whether the user may have this much more disk."""
    limit = user.category.max_disk_gib
    return limit is None or disk_gib <= 0 or usage_of(user).disk_gib + disk_gib <= limit


def most_desktops(category: Category) -> int:
    return MOST_DESKTOPS if category.max_desktops is None else category.max_desktops


def check(
    user: User, *, desktops: int = 0, memory_mib: int = 0, disk_gib: int = 0, counted: bool = False
) -> None:
    """Raises `Conflict` if adding these amounts would take the user over a limit.

    Pass `counted` if the user's desktops already include the amounts.
    """
    used, category = usage_of(user), user.category
    for more, now, limit, refusal in (
        (desktops, used.desktops, most_desktops(category), _too_many_desktops),
        (memory_mib / 1024, used.memory_mib / 1024, category.max_memory_gib, _too_much_memory),
        (disk_gib, used.disk_gib, category.max_disk_gib, _too_much_disk),
    ):
        before = now - more if counted else now
        if more > 0 and limit is not None and before + more > limit:
            amounts = {"limit": limit, "used": before, "more": more}
            shown = {key: format_number(amount, 3) for key, amount in amounts.items()}
            raise Conflict(refusal(category=category.name, **shown))


def _too_many_desktops(**values: str) -> str:
    return _(
        "The limit for %(category)s is %(limit)s desktops a person. You have %(used)s, and this "
        "needs %(more)s more. Delete a desktop, or ask an admin.",
        **values,
    )


def _too_much_memory(**values: str) -> str:
    return _(
        "The limit for %(category)s is %(limit)s GiB of memory a person. You have %(used)s, and "
        "this needs %(more)s more. Delete a desktop, or ask an admin.",
        **values,
    )


def _too_much_disk(**values: str) -> str:
    return _(
        "The limit for %(category)s is %(limit)s GiB of disk a person. You have %(used)s, and "
        "this needs %(more)s more. Delete a desktop or a restore point, or ask an admin.",
        **values,
    )


def categories(actor: User) -> Sequence[Category]:
    permissions.require_admin(actor)
    return fetch_all(select(Category).order_by(Category.name))


def get_category(actor: User | None, category_id: int) -> Category:
    permissions.require_admin(actor)
    if category := db.session.get(Category, category_id):
        return category
    raise NotFound(_("There is no such category."))


def set_limits(actor: User | None, category_id: int, values: Mapping[str, int | None]) -> bool:
    """Sets the limits, and returns whether any changed. People already over keep their desktops."""
    with writing():
        category = get_category(actor, category_id)
        raise_if_invalid(
            {k: number_problem(n, 0, 1_000_000) for k, n in values.items() if n is not None}
        )
        if changes := events.assign(category, values):
            events.log(
                actor,
                Message("desktop_event.limits_changed", category=category.name),
                changes=changes,
            )
        return bool(changes)
