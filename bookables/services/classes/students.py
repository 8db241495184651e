"""Lets a class's teachers add and remove its students, without touching any site-wide group."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sqlalchemy import select

from bookables.core.i18n import _, format_number
from bookables.core.messages import Message
from bookables.db import fetch_all, let_others_write, writing
from bookables.errors import Invalid
from bookables.models.courses import Course, MemberSource
from bookables.models.desktops import Desktop
from bookables.models.people import User
from bookables.services.base import events
from bookables.services.classes import class_changes, class_seats, members
from bookables.services.classes.members import ClassMember
from bookables.services.people import people_search, teaching
from bookables.services.series import dates
from bookables.services.series.dates import Consent, PlannedDate

# Each student costs a desktop's disk, even while the class has no dates to limit its size.
MOST_STUDENTS = 1000


@dataclass(frozen=True)
class ListOutcome:
    """What adding or removing the people of a list does, or would do."""

    # The people who are added or removed.
    changed: Sequence[User]
    # Those who need no change, and the class's own teachers.
    unchanged: Sequence[User]
    unknown: Sequence[str]
    ambiguous: Sequence[str]
    dates: Sequence[PlannedDate] = ()


def add(
    actor: User, course_id: int, entries: Sequence[str], consent: Consent | None
) -> ListOutcome:
    """Adds the people whom the entries name, each with a desktop and seats on the dates to come.

    Without a consent it only previews. Entries that name nobody are reported, and left out.
    """

    def get_course() -> Course:
        return teaching.get_taught_course(actor, course_id)

    course = get_course()
    outcome = _sort_for_adding(course, entries)
    previewed = class_seats.preview(course, outcome.changed)
    if consent is None:
        return replace(outcome, dates=previewed)
    if previewed:
        dates.require_bookable_date(previewed, consent)
    with writing(in_parts=True):
        course = get_course()
        outcome = _sort_for_adding(course, entries)
        class_seats.enrol(actor, course, outcome.changed, MemberSource.TEACHER)
        # Someone whom a teacher names stays in the class even if they later leave its group.
        for member in members.members_of(course):
            if member.source is MemberSource.GROUP and member.person in outcome.unchanged:
                members.set_enrolment(course, member.person, MemberSource.TEACHER)
        lacking = class_seats.lacking_desktops(course, outcome.changed)
        members.create_desktops(course, dates.spans_of(previewed), lacking)
        for user in outcome.changed:
            notice = Message("class.added", actor=actor.display_name, course=course.name)
            events.notify(user.id, "confirmed", notice, path=events.class_path(course.id))
    booked = class_seats.book(actor, get_course, previewed, consent, outcome.changed)[0]
    return replace(outcome, dates=booked)


def remove(
    actor: User, course_id: int, entries: Sequence[str], *, dry_run: bool = False
) -> ListOutcome:
    """Removes the people whom the entries name, releases their seats and deletes their desktops.

    They stay out, whatever happens to the class's group, until a teacher adds them again.
    """
    if dry_run:
        return _sort_for_removal(teaching.get_taught_course(actor, course_id), entries)[0]
    with writing(in_parts=True):
        course = teaching.get_taught_course(actor, course_id)
        outcome, leaving = _sort_for_removal(course, entries)
        for member in leaving:
            let_others_write()
            _remove(actor, course, member)
        return outcome


def _sort_for_adding(course: Course, entries: Sequence[str]) -> ListOutcome:
    named, everyone = people_search.look_up(entries), members.members_of(course)
    inside = {*course.teachers, *(member.person for member in everyone if member.is_settled)}
    new = [user for user in named.people if user not in inside]
    if new and len({*new, *(each.person for each in everyone if each.is_present)}) > MOST_STUDENTS:
        most = format_number(MOST_STUDENTS)
        raise Invalid({"people": _("A class can have at most %(most)s students.", most=most)})
    unchanged = [user for user in named.people if user in inside]
    return ListOutcome(new, unchanged, named.unknown, named.ambiguous)


def _sort_for_removal(
    course: Course, entries: Sequence[str]
) -> tuple[ListOutcome, list[ClassMember]]:
    present = {each.person: each for each in members.members_of(course) if each.is_present}
    named = people_search.look_up(entries, even_inactive=present)
    leaving = [user for user in named.people if user in present]
    others = [user for user in named.people if user not in present]
    outcome = ListOutcome(leaving, others, named.unknown, named.ambiguous)
    return outcome, [present[user] for user in leaving]


def _remove(actor: User, course: Course, member: ClassMember) -> None:
    user, desktop = member.person, member.desktop
    members.set_enrolment(course, user, member.source, removed=True)
    # Bringing back a desktop that they had deleted earlier would put them in the class again.
    for earlier in fetch_all(select(Desktop).filter_by(course_id=course.id, owner_id=user.id)):
        earlier.owner_may_bring_back = False
    event = Message("class_event.student_removed", username=user.username, course=course.name)
    events.log(actor, event, about=user)
    names = {"actor": actor.display_name, "course": course.name}
    if desktop is None or desktop.deleted_at:
        notice = Message("class.removed", **names)
    else:
        class_changes.delete_with_seats(actor, desktop)
        if until := desktop.kept_until:
            notice = Message("class.removed_files_kept", desktop=desktop.name, when=until, **names)
        else:
            notice = Message("class.removed_with_desktop", desktop=desktop.name, **names)
    events.notify(user.id, "class", notice)
