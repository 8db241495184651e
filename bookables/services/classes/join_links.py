"""Lets students join a class by themselves, through a secret link with a limit on seats."""

import secrets
from dataclasses import dataclass

from sqlalchemy import select

from bookables.core.i18n import _
from bookables.core.messages import Message
from bookables.core.text import is_plain, number_problem
from bookables.db import db, writing
from bookables.errors import Conflict, NotFound, raise_if_invalid
from bookables.models.courses import Course, JoinLink, MemberSource
from bookables.models.people import User
from bookables.sealing import seal, unseal
from bookables.services.base import events
from bookables.services.classes import class_seats, members
from bookables.services.classes.students import MOST_STUDENTS
from bookables.services.people import credentials, teaching
from bookables.services.series import dates
from bookables.services.series.dates import Consent, PlannedDate


@dataclass(frozen=True)
class LinkStatus:
    # This is None if the site's secret key has changed. The link then works, but cannot be shown.
    secret: str | None
    seats: int
    taken: int


def status(actor: User, course_id: int) -> LinkStatus | None:
    """Returns the class's link, or None if it is turned off."""
    course = teaching.get_taught_course(actor, course_id, changing=False)
    if link := db.session.get(JoinLink, course.id):
        return LinkStatus(unseal(link.sealed_secret), link.seats, _size(course))
    return None


def save(actor: User, course_id: int, seats: int, *, replace: bool = False) -> None:
    """Turns the link on, or changes its limit. With `replace`, the old address stops working."""
    with writing():
        course = teaching.get_taught_course(actor, course_id)
        raise_if_invalid({"seats": number_problem(seats, 1, MOST_STUDENTS)})
        link = db.session.get(JoinLink, course.id) or JoinLink(course_id=course.id)
        is_new = replace or link.seats is None
        changes = events.assign(link, {"seats": seats})
        if is_new:
            secret = secrets.token_urlsafe(18)
            link.digest, link.sealed_secret = credentials.digest(secret), seal(secret)
            db.session.add(link)
        if is_new or changes:
            key = "class_event.link_made" if is_new else "class_event.link_changed"
            event = Message(key, course=course.name)
            events.log(actor, event, changes=changes, about=course.teacher)


def turn_off(actor: User, course_id: int) -> None:
    with writing():
        course = teaching.get_taught_course(actor, course_id)
        if link := db.session.get(JoinLink, course.id):
            db.session.delete(link)
            event = Message("class_event.link_turned_off", course=course.name)
            events.log(actor, event, about=course.teacher)


def get_link(secret: str) -> JoinLink:
    query = select(JoinLink).join(Course).where(Course.ended_at.is_(None))
    if is_plain(secret) and (
        link := db.session.scalar(query.where(JoinLink.digest == credentials.digest(secret)))
    ):
        return link
    raise NotFound(_("This link no longer works. Ask your teacher for a new one."))


def is_in_class(user: User, course: Course) -> bool:
    return any(each.person is user and each.is_settled for each in members.members_of(course))


def join(user: User, secret: str, *, dry_run: bool = False) -> list[PlannedDate]:
    """Makes the user a member, with a desktop and a seat on each date that has one free.

    It returns the dates to come. Nobody is displaced, and a class with no free seat is refused.
    """
    link = get_link(secret)
    course_id, consent = link.course_id, Consent()
    _require_place(user, link)
    previewed = class_seats.preview(link.course, [user])
    if previewed and not any(map(consent.takes, previewed)):
        raise Conflict(_("No seat can be booked for you on any of its dates. Tell your teacher."))
    if dry_run:
        return previewed
    with writing():
        # The place is counted and taken under one lock, so only one person gets the last.
        link = get_link(secret)
        _require_place(user, link)
        course, was_full = link.course, _size(link.course) >= link.seats
        class_seats.enrol(user, course, [user], MemberSource.LINK)
        lacking = class_seats.lacking_desktops(course, [user])
        members.create_desktops(course, dates.spans_of(previewed), lacking)
        if not was_full and _size(course) >= link.seats:
            _tell_teachers(course, Message("class.link_full", course=course.name, count=link.seats))
    results = class_seats.book(
        user, lambda: db.session.get_one(Course, course_id), previewed, consent, [user]
    )[0]
    if missed := sum(not one.done for one in results):
        with writing():
            names = {"student": user.display_name, "course": course.name}
            _tell_teachers(course, Message("class.joined_short", count=missed, **names))
    return results


def _require_place(user: User, link: JoinLink) -> None:
    course = link.course
    if user in course.teachers:
        raise Conflict(_("You teach this class. This link is for its students."))
    if is_in_class(user, course):
        raise Conflict(_("You are already in this class."))
    if members.was_removed(course, user):
        raise Conflict(_("You are no longer in this class. Only its teacher can add you back."))
    if not class_seats.open_dates(course):
        raise Conflict(_("This class has no dates to come."))
    present = [member.person for member in members.members_of(course) if member.is_present]
    if user not in present and len(present) >= link.seats:
        raise Conflict(_("This class is full. Ask your teacher for a seat."))


def _size(course: Course) -> int:
    return sum(member.is_present for member in members.members_of(course))


def _tell_teachers(course: Course, notice: Message) -> None:
    for teacher in course.teachers:
        if teacher.active:
            events.notify(teacher.id, "class", notice, path=events.class_path(course.id))
