"""A class's members and their desktops."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import count

from sqlalchemy import func, select
from sqlalchemy.orm import joinedload

from bookables import clock
from bookables.core.i18n import _, translate
from bookables.core.spans import Span
from bookables.db import db, fetch_all, let_others_write, require_writing
from bookables.errors import NotFound
from bookables.models.bookings import Booking
from bookables.models.courses import Course, Enrolment, MemberSource
from bookables.models.desktops import Desktop, Power
from bookables.models.people import User
from bookables.services.classes import class_desktops, disk_placement
from bookables.services.desktops import desktops
from bookables.services.people import teaching, users
from bookables.services.series.series_lookup import UNFINISHED, DateSummary
from bookables.services.storage import image_copies


@dataclass(frozen=True)
class ClassMember:
    """Someone who is in the class, was removed from it, or has left its group with a desktop."""

    person: User
    # Someone who joined the group after the desktops were made has none yet.
    desktop: Desktop | None
    is_member: bool
    # Whether a teacher removed them, or their desktop was deleted. They then get another only if a
    # teacher adds them back.
    removed: bool = False
    source: MemberSource = MemberSource.GROUP

    @property
    def takes_part(self) -> bool:
        return self.is_member and not self.removed

    @property
    def is_present(self) -> bool:
        """Whether they count toward the class's size. Leaving its group frees no seat."""
        return self.takes_part or self.desktop is not None

    @property
    def is_settled(self) -> bool:
        """Whether they are a member with a desktop, so that adding them changes nothing."""
        return self.is_member and self.desktop is not None

    @property
    def state(self) -> str | None:
        if self.desktop is None:
            return None
        return "creating" if self.desktop.power is Power.NOT_CREATED else self.desktop.power

    @property
    def note(self) -> str | None:
        if self.desktop is None:
            return _("Removed from the class.") if self.removed else _("Has no desktop yet.")
        if not self.is_member:
            return _("No longer a member.")
        return self.desktop.error and translate(self.desktop.error)


def members_of(course: Course) -> list[ClassMember]:
    """Returns the class's people by username. An enrolment counts before its group."""
    rows = select(Enrolment).filter_by(course_id=course.id).options(joinedload(Enrolment.user))
    enrolled = {row.user: row for row in fetch_all(rows) if row.user.active}
    enrolled = {user: row for user, row in enrolled.items() if user not in course.teachers}
    members = set(teaching.members(course.group, course.teachers))
    members |= {user for user, row in enrolled.items() if row.source is not MemberSource.GROUP}
    owned = {desktop.owner: desktop for desktop in fetch_all(teaching.desktops_of(course))}
    gone = _gone(course)
    return [
        ClassMember(
            user,
            owned.get(user),
            user in members,
            user.id in gone,
            enrolled[user].source if user in enrolled else MemberSource.GROUP,
        )
        for user in sorted({*members, *owned, *enrolled}, key=lambda user: user.username)
    ]


def was_removed(course: Course, user: User) -> bool:
    return user.id in _gone(course)


def _gone(course: Course) -> set[int]:
    """Returns the ids of those who were removed, or whose desktop was deleted.

    Bringing a person's desktop back undoes either.
    """
    owners = select(Desktop.owner_id).filter_by(course_id=course.id)
    removed = select(Enrolment.user_id).filter_by(course_id=course.id, removed=True)
    present = fetch_all(owners.filter_by(deleted_at=None))
    return {*fetch_all(owners), *fetch_all(removed)} - set(present)


def get_member(course: Course, username: str) -> ClassMember:
    """Returns the named member, even one who was removed from the class."""
    user = users.find_user(username)
    for member in members_of(course):
        if (member.is_member or member.removed) and member.person is user:
            return member
    raise NotFound(_("The class has no such member."))


def set_enrolment(
    course: Course, user: User, source: MemberSource, *, removed: bool = False
) -> None:
    require_writing()
    db.session.merge(
        Enrolment(course_id=course.id, user_id=user.id, source=source, removed=removed)
    )


def shortage(
    people: Sequence[ClassMember], entries: Sequence[DateSummary]
) -> tuple[int, int] | None:
    """Returns the numbers of members and of seats, if a date to come has too few seats.

    A seat that its owner gave back is not missing.
    """
    members = [member for member in people if member.takes_part]
    ahead = [entry.meeting.id for entry in entries if entry.is_ahead]
    owned = [member.desktop.id for member in members if member.desktop]
    held = select(Booking.meeting_id, func.count(Booking.desktop_id.distinct())).where(
        Booking.meeting_id.in_(ahead),
        Booking.desktop_id.in_(owned),
        Booking.state.in_(UNFINISHED) | Booking.given_back,
    )
    counts = dict(db.session.execute(held.group_by(Booking.meeting_id)).all())
    seats = min((counts.get(key, 0) for key in ahead), default=len(owned))
    return (len(members), seats) if seats < len(members) else None


def newcomers(course: Course) -> list[User]:
    """Returns the members who are due a desktop."""
    return [each.person for each in members_of(course) if each.takes_part and not each.desktop]


def member_desktops(course: Course) -> list[Desktop]:
    """Returns the present members' desktops, for which new dates are booked."""
    return [member.desktop for member in members_of(course) if member.desktop and member.is_member]


def kept_desktops(course: Course, people: Collection[User]) -> dict[User, Desktop]:
    """Returns the desktops that these removed people get back, with their files, if added again.

    One that has missed a change of the class's GPU, memory or template no longer suits it.
    """
    removed = select(Enrolment.user_id).filter_by(course_id=course.id, removed=True)
    query = select(Desktop).where(
        Desktop.course_id == course.id,
        Desktop.owner_id.in_(removed),
        Desktop.kept_until > clock.now(),
        Desktop.resource_id == course.resource_id,
        Desktop.template_id == course.template_id,
        Desktop.memory_mib == class_desktops.sizes_of(course)["memory_mib"],
    )
    kept, gone = fetch_all(query.order_by(Desktop.deleted_at)), _gone(course)
    return {
        desktop.owner: desktop
        for desktop in kept
        if desktop.owner in people and desktop.owner_id in gone and not desktop.node.deleted_at
    }


def preview_desktops(
    course: Course, spans: Sequence[Span], owners: Sequence[User]
) -> list[Desktop]:
    """Builds, for a preview, what `create_desktops` would make. These are never saved."""
    version, unsaved = image_copies.version_for(course.template), []
    location_on = cache(lambda node: image_copies.location_for(version, node))
    for draft in _drafts(course, spans, owners):
        location = location_on(draft.node)
        unsaved.append(
            Desktop(
                name=draft.name,
                owner=draft.owner,
                owner_id=draft.owner.id,
                node=location.node,
                node_id=location.node.id,
                pool_id=location.pool.id if location.pool else None,
                resource=draft.resource,
                gpu_count=draft.gpu_count,
                purpose=draft.purpose,
                memory_mib=draft.memory_mib,
            )
        )
    return unsaved


def create_desktops(course: Course, spans: Sequence[Span], owners: Sequence[User]) -> None:
    """Gives each of these people a desktop, on nodes that have room in these spans."""
    require_writing()
    for draft in _drafts(course, spans, owners):
        let_others_write()
        # Another request may have made it while this one let others write.
        if fetch_all(teaching.desktops_of(course).filter_by(owner_id=draft.owner.id)):
            continue
        free = (name for name in _names(draft.name) if not desktops.find_named(name))
        named = replace(draft, name=next(free))
        desktops.create(None, named).course_id = course.id


def _drafts(
    course: Course, spans: Sequence[Span], owners: Sequence[User]
) -> list[desktops.DesktopDraft]:
    sizes = class_desktops.sizes_of(course)
    nodes = disk_placement.choose(
        owners, course.template, course.resource, spans, sizes["memory_mib"]
    )
    stem = re.sub(r"\W+", "-", course.name.lower())[:24].strip("-") or "class"
    return [
        desktops.DesktopDraft(
            f"{stem}-{user.username}"[:58],
            user,
            course.resource,
            course.template,
            node=node,
            memory_mib=sizes["memory_mib"],
            vcpus=sizes["vcpus"],
            disk_gib=course.disk_gib or 0,
            data_gib=course.data_gib,
        )
        for user, node in zip(owners, nodes, strict=True)
    ]


def _names(first: str) -> Iterator[str]:
    yield first
    yield from (f"{first}-{number}" for number in count(2))
