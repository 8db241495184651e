"""A class's members and their desktops."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import count

from sqlalchemy import func, select

from bookables.core.spans import Span
from bookables.db import fetch_all, let_others_write, require_writing
from bookables.errors import NotFound
from bookables.models.bookings import Booking
from bookables.models.courses import Course
from bookables.models.desktops import Desktop, Power
from bookables.models.people import User
from bookables.services.classes import class_desktops, disk_placement
from bookables.services.desktops import desktops
from bookables.services.people import teaching, users
from bookables.services.series.series_lookup import UNFINISHED, DateSummary
from bookables.services.storage import image_copies


@dataclass(frozen=True)
class ClassMember:
    """Someone who is in the class's group, or who has left it and still has a desktop."""

    person: User
    # Someone who joined the group after the desktops were made has none yet.
    desktop: Desktop | None
    is_member: bool
    # Whether their desktop was deleted. They then get another only if a teacher adds them back.
    removed: bool = False

    @property
    def takes_part(self) -> bool:
        return self.is_member and not self.removed

    @property
    def state(self) -> str | None:
        if self.desktop is None:
            return None
        return "creating" if self.desktop.power is Power.NOT_CREATED else self.desktop.power

    @property
    def note(self) -> str | None:
        if self.desktop is None:
            return "Removed from the class." if self.removed else "Has no desktop yet."
        return self.desktop.error if self.is_member else "No longer a member."


def members_of(course: Course) -> list[ClassMember]:
    members = teaching.members(course.group, course.teachers)
    owned = {desktop.owner: desktop for desktop in fetch_all(teaching.desktops_of(course))}
    everyone = sorted({*members, *owned}, key=lambda user: user.username)
    ever_owned = set(fetch_all(select(Desktop.owner_id).filter_by(course_id=course.id)))
    return [
        ClassMember(
            user, owned.get(user), user in members, user.id in ever_owned and user not in owned
        )
        for user in everyone
    ]


def get_member(course: Course, username: str) -> ClassMember:
    """Returns the named member of the class's group, even one who was removed from the class."""
    user = users.find_user(username)
    for member in members_of(course):
        if member.is_member and member.person is user:
            return member
    raise NotFound("The class's group has no such member.")


def shortage(
    people: Sequence[ClassMember], entries: Sequence[DateSummary]
) -> tuple[int, int] | None:
    """Returns the numbers of members and of seats, if a date to come has too few seats.

    A seat that its owner gave back is not missing.
    """
    members = [member for member in people if member.takes_part]
    ahead = [entry.meeting.id for entry in entries if entry.is_ahead]
    owned = [member.desktop.id for member in members if member.desktop]
    held = select(func.count(Booking.desktop_id.distinct())).where(
        Booking.meeting_id.in_(ahead),
        Booking.desktop_id.in_(owned),
        Booking.state.in_(UNFINISHED) | Booking.given_back,
    )
    seats = min(fetch_all(held.group_by(Booking.meeting_id)), default=len(owned))
    return (len(members), seats) if seats < len(members) else None


def newcomers(course: Course, only: User | None = None) -> list[User]:
    """Returns the members who are due a desktop, or just `only` if that person has none."""
    return [
        member.person
        for member in members_of(course)
        if member.desktop is None and (member.person is only if only else not member.removed)
    ]


def member_desktops(course: Course) -> list[Desktop]:
    """Returns the present members' desktops, for which new dates are booked."""
    return [member.desktop for member in members_of(course) if member.desktop and member.is_member]


def preview_desktops(
    course: Course, spans: Sequence[Span], only: User | None = None
) -> list[Desktop]:
    """Builds, for a preview, what `create_desktops` would make. These are never saved."""
    version, unsaved = image_copies.version_for(course.template), []
    location_on = cache(lambda node: image_copies.location_for(version, node))
    for draft in _drafts(course, spans, only):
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


def create_desktops(course: Course, spans: Sequence[Span], only: User | None = None) -> None:
    """Gives a desktop to each member who has none, on nodes that have room in these spans.

    A member who was removed gets one only by being named as `only`.
    """
    require_writing()
    for draft in _drafts(course, spans, only):
        let_others_write()
        free = (name for name in _names(draft.name) if not desktops.find_named(name))
        named = replace(draft, name=next(free))
        desktops.create(None, named).course_id = course.id


def _drafts(
    course: Course, spans: Sequence[Span], only: User | None
) -> list[desktops.DesktopDraft]:
    if course.id is None:
        lacking = teaching.members(course.group, course.teachers)
    else:
        lacking = newcomers(course, only)
    sizes = class_desktops.sizes_of(course)
    nodes = disk_placement.choose(
        lacking, course.template, course.resource, spans, sizes["memory_mib"]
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
        for user, node in zip(lacking, nodes, strict=True)
    ]


def _names(first: str) -> Iterator[str]:
    yield first
    yield from (f"{first}-{number}" for number in count(2))
