"""Changes a class: its name and teachers, its desktops, and the end of its term."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sqlalchemy import delete, func, select

from bookables import clock
from bookables.core import max_lengths
from bookables.core.i18n import _
from bookables.core.lifecycle import QUEUED, BookingState
from bookables.core.messages import Message
from bookables.core.recurrence import WeeklyPattern
from bookables.core.text import is_plain, text_problem
from bookables.db import db, fetch_all, let_others_write, require_writing, writing
from bookables.errors import Invalid, NotFound, raise_if_invalid
from bookables.models.bookings import Booking
from bookables.models.courses import Course, JoinLink, Meeting, Series
from bookables.models.desktops import Desktop
from bookables.models.people import Group, User
from bookables.services.base import events, permissions
from bookables.services.bookings import transitions, waiting_list
from bookables.services.bookings.impact import Effect, ImpactKind, effects
from bookables.services.classes import class_desktops
from bookables.services.desktops import desktops, resets
from bookables.services.hardware import catalog
from bookables.services.people import people_search, teaching, users
from bookables.services.priorities import rules
from bookables.services.series import series_changes, series_lookup
from bookables.services.storage import templates


@dataclass(frozen=True)
class CourseDraft:
    """What a teacher fills in for a new class. The code calls a class a `Course`."""

    name: str
    # The site-wide group that the class follows, if any.
    group: str | None
    template: str
    profile: str
    co_teachers: Sequence[str] = ()
    # None means the actor. Only an admin may name another teacher.
    teacher: str | None = None
    # The size of each desktop's data disk, or 0 for none.
    data_gib: int = 0
    # The usernames or addresses of its students, besides the group's.
    students: Sequence[str] = ()


def groups(actor: User) -> list[tuple[str, int]]:
    """Returns each group's name, with the number of desktops that a class of it would need."""
    teaching.require_teacher(actor)
    query = select(Group.name, func.count(User.id)).select_from(User).join(User.groups)
    query = query.where(User.active, User.id != actor.id).group_by(Group.name)
    return [(name, size) for name, size in db.session.execute(query.order_by(Group.name))]


def check_draft(actor: User, draft: CourseDraft, pattern: WeeklyPattern) -> None:
    """Raises `Invalid` with every problem of a new class."""
    problems = pattern.problems() | _problems(None, draft.name, draft.teacher, draft.co_teachers)
    if draft.group and not (is_plain(draft.group) and users.find_named(Group, draft.group)):
        problems["group"] = _("There is no group of that name.")
    problems["students"] = people_search.look_up(draft.students, "students").problem
    if draft.teacher and not actor.is_admin and users.find_user(draft.teacher) is not actor:
        problems["teacher"] = _("Only an admin can make a class for another teacher.")
    teacher = users.find_user(draft.teacher or "") or actor
    if all(template.name != draft.template for template in desktops.templates_for(teacher)):
        problems["template"] = _("Choose a template that is shared with the teacher.")
    if all(offer.resource.profile != draft.profile for offer in catalog.offers_for(teacher)):
        problems["profile"] = _("Choose a GPU that is shared with the teacher.")
    raise_if_invalid(problems)
    course = course_from_draft(actor, replace(draft, data_gib=0))
    class_desktops.check_sizes(actor, course, {"data_gib": draft.data_gib})
    raise_if_invalid({"profile": templates.gpu_problem(course.template, course.resource)})


def course_from_draft(actor: User, draft: CourseDraft) -> Course:
    """Builds the class that a checked draft describes, without saving it."""
    teacher = users.get_user(draft.teacher) if draft.teacher else actor
    offers = (offer.resource for offer in catalog.offers_for(teacher))
    return Course(
        name=draft.name.strip(),
        teacher=teacher,
        co_teachers=_co_teachers(draft.co_teachers, teacher),
        group=users.find_named(Group, draft.group) if draft.group else None,
        template=next(t for t in desktops.templates_for(teacher) if t.name == draft.template),
        resource=next(resource for resource in offers if resource.profile == draft.profile),
        data_gib=draft.data_gib,
        created_at=clock.now(),
    )


def students_of(draft: CourseDraft, course: Course) -> list[User]:
    """Returns the students whom a checked draft names, without the class's teachers."""
    named = people_search.look_up(draft.students, "students").people
    return [user for user in named if user not in course.teachers]


def change(
    actor: User,
    course_id: int,
    name: str | None = None,
    teacher: str | None = None,
    co_teachers: Sequence[str] | None = None,
) -> Course:
    """Changes a class's name or teachers. A value of None stays as it is."""
    with writing():
        course = teaching.get_taught_course(actor, course_id)
        before, name = list(course.teachers), course.name if name is None else name
        new_teacher = course.teacher if teacher is None else users.find_user(teacher)
        handing = teacher if new_teacher is not course.teacher else None
        problems = _problems(course, name, handing, co_teachers or ())
        if handing is not None and not (actor.is_admin or actor is course.teacher):
            problems["teacher"] = _("Only its teacher or an admin can hand a class over.")
        raise_if_invalid(problems)
        assert new_teacher is not None
        if handing and not permissions.is_shared_with(course.resource.share_list, new_teacher):
            problem = _(
                "%(gpu)s is not shared with %(username)s. Ask an admin for access first.",
                gpu=course.resource.name,
                username=new_teacher.username,
            )
            raise Invalid({"teacher": problem})
        changes = events.assign(course, {"name": name.strip()})
        if new_teacher is not course.teacher:
            _hand_over(course, new_teacher)
        if co_teachers is not None:
            course.co_teachers = _co_teachers(co_teachers, new_teacher)
        old, new = ([user.username for user in users] for users in (before, course.teachers))
        changes |= {"teachers": [old, new]} if old != new else {}
        if changes:
            _log_change(actor, course, changes, before)
        for user in set(course.teachers) - {*before, actor}:
            notice = Message("class.teaching", course=course.name)
            events.notify(user.id, "class", notice, path=events.class_path(course.id))
        return course


def _log_change(actor: User, course: Course, changes: events.Changes, before: list[User]) -> None:
    """Logs a change to the class, and an event about each teacher who has joined or left it."""
    # The list of teachers can name people from several categories, so it is for admins only.
    about = None if "teachers" in changes else course.teacher
    events.log(
        actor, Message("class_event.changed", course=course.name), changes=changes, about=about
    )
    for user in sorted({*before} ^ {*course.teachers}, key=lambda user: user.id):
        key = "class_event.teacher_removed" if user in before else "class_event.teacher_added"
        events.log(actor, Message(key, username=user.username, course=course.name), about=user)


def get_desktop(actor: User, course_id: int, desktop_id: int) -> Desktop:
    query = teaching.desktops_of(teaching.get_taught_course(actor, course_id))
    if desktop := db.session.scalar(query.where(Desktop.id == desktop_id)):
        return desktop
    raise NotFound(_("The class has no such desktop."))


def reset(actor: User, course_id: int, desktop_id: int | None = None) -> int:
    """Resets one desktop, or all, to the template, and returns how many. They keep their seats."""
    with writing(in_parts=True):
        course = teaching.get_taught_course(actor, course_id)
        one = None if desktop_id is None else [get_desktop(actor, course_id, desktop_id)]
        chosen = one or fetch_all(teaching.desktops_of(course))
        for desktop in chosen:
            let_others_write()
            resets.reset(None, desktop.id)
            notice = Message("class.desktop_reset", actor=actor.display_name, desktop=desktop.name)
            events.notify(desktop.owner_id, "reset", notice)
        if one:
            event = Message("class_event.reset_one", desktop=one[0].name)
        else:
            event = Message("class_event.reset_all", course=course.name)
        events.log(actor, event, about=one[0].owner if one else course.teacher)
        return len(chosen)


def remove_desktop(actor: User, course_id: int, desktop_id: int) -> None:
    with writing():
        _remove(actor, get_desktop(actor, course_id, desktop_id))


def end_term(actor: User, course_id: int, *, dry_run: bool = False) -> list[Effect]:
    """Deletes the class's desktops and cancels all their bookings. The history is kept."""
    with writing(dry_run=dry_run, in_parts=True):
        course = teaching.get_taught_course(actor, course_id)
        owned = fetch_all(teaching.desktops_of(course))
        found = _effects_of_ending(
            [b for desktop in owned for b in desktops.open_bookings(desktop)]
        )
        if not dry_run:
            db.session.execute(delete(JoinLink).filter_by(course_id=course.id))
            series_changes.release(actor, _dates_to_come(course), Message("cause.term_ended"))
            for desktop in owned:
                let_others_write()
                _remove(actor, desktop)
                desktop.owner_may_bring_back = True
            course.ended_at = clock.now()
            events.log(
                actor, Message("class_event.term_ended", course=course.name), about=course.teacher
            )
        return found


def remove_teacher(actor: User | None, teacher: User) -> None:
    """Takes someone who may no longer teach out of their classes.

    Each class of their own passes to the first co-teacher who could book it. If there is none, its
    dates are cancelled.
    """
    require_writing()
    taught = select(Course).where(teaching.taught_by(teacher), Course.ended_at.is_(None))
    for course in fetch_all(taught.order_by(Course.id)):
        course.co_teachers = [user for user in course.co_teachers if user is not teacher]
        if course.teacher is not teacher:
            continue
        able = (user for user in course.co_teachers if _can_book(user, course))
        if new_teacher := next(able, None):
            _hand_over(course, new_teacher)
            events.log(
                actor,
                Message(
                    "class_event.handed_over", course=course.name, username=new_teacher.username
                ),
                about=new_teacher,
            )
            notice = Message("class.taken_over", teacher=teacher.display_name, course=course.name)
            events.notify(new_teacher.id, "class", notice, path=events.class_path(course.id))
        else:
            series_changes.release(actor, _dates_to_come(course), Message("cause.no_teacher"))


def _can_book(teacher: User, course: Course) -> bool:
    shared = permissions.is_shared_with(course.resource.share_list, teacher)
    return teaching.may_teach(teacher) and shared and bool(rules.rule_for(teacher, course.resource))


def _hand_over(course: Course, new_teacher: User) -> None:
    """Makes another person the teacher. The seats keep the rule and priority that they have."""
    course.teacher = new_teacher
    course.co_teachers = [user for user in course.co_teachers if user is not new_teacher]
    live = select(Booking).where(
        Booking.course_id == course.id,
        Booking.state.in_(series_lookup.UNFINISHED),
        Booking.ends_at > clock.now(),
    )
    for booking in fetch_all(live):
        booking.organiser = new_teacher


def _dates_to_come(course: Course) -> list[Meeting]:
    found = series_lookup.date_summaries(Series.course_id == course.id)
    return [entry.meeting for entry in found if entry.is_ahead]


def _effects_of_ending(bookings: Sequence[Booking]) -> list[Effect]:
    running = [booking for booking in bookings if booking.state is BookingState.ACTIVE]
    later = [booking for booking in bookings if booking.state is not BookingState.ACTIVE]
    return effects(running, ImpactKind.ENDED) + effects(later, ImpactKind.CANCELLED)


def _remove(actor: User, desktop: Desktop) -> None:
    delete_with_seats(actor, desktop)
    notice = Message("class.desktop_deleted", actor=actor.display_name, desktop=desktop.name)
    events.notify(desktop.owner_id, "class", notice)


def delete_with_seats(actor: User, desktop: Desktop) -> None:
    """Deletes a class's desktop. The caller sends its owner one notice for all of its dates."""
    held = desktops.open_bookings(desktop)
    queued = select(Booking).where(Booking.state.in_(QUEUED), Booking.ends_at > clock.now())
    for booking in (*held, *fetch_all(queued.filter_by(desktop_id=desktop.id))):
        if booking.state is not BookingState.ACTIVE:
            transitions.withdraw(
                actor, booking, BookingState.CANCELLED, Message("cause.desktop_deleted")
            )
    desktops.discard(actor, desktop)
    for booking in held:
        waiting_list.serve(booking.span)


def _co_teachers(usernames: Sequence[str], teacher: User) -> list[User]:
    return [user for user in dict.fromkeys(map(users.get_user, usernames)) if user is not teacher]


def _problems(
    course: Course | None, name: str, teacher: str | None, co_teachers: Sequence[str]
) -> dict[str, str | None]:
    problem = text_problem(name, max_lengths.DISPLAY_NAME)
    if not problem:
        same = select(Course).where(func.lower(Course.name) == func.lower(name.strip()))
        if db.session.scalar(same.filter_by(ended_at=None).limit(1)) not in (None, course):
            problem = _("Another class has this name.")
    return {
        "name": problem,
        "teacher": None if teacher is None else _teacher_problem(teacher),
        "co_teachers": next(filter(None, map(_teacher_problem, co_teachers)), None),
    }


def _teacher_problem(username: str) -> str | None:
    user = users.find_user(username)
    if user and teaching.may_teach(user):
        return None
    return _("No teacher is named “%(username)s”.", username=username[:80])
