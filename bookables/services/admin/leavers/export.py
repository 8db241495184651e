"""Collects what the site holds about a person, without secrets or other people's details."""

from collections.abc import Collection
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from sqlalchemy import Select, select

from bookables import clock
from bookables.core.i18n import ENGLISH, in_language
from bookables.core.messages import Message
from bookables.db import db, fetch_all, writing
from bookables.models.bookings import Booking, GpuSession
from bookables.models.class_transfers import ClassTransfer
from bookables.models.command_runs import CommandRun
from bookables.models.courses import Course, Enrolment, Meeting, Series
from bookables.models.deliveries import Delivery
from bookables.models.desktops import Desktop
from bookables.models.disks import DiskOperation, RestorePoint
from bookables.models.feeds import Feed
from bookables.models.hardware import Resource
from bookables.models.notices_and_events import Event, Notice
from bookables.models.password_links import PasswordLink
from bookables.models.people import ApiToken, Identity, OtherUsername, SignIn, SignInAttempt, User
from bookables.models.refusals import RefusedRequest
from bookables.models.samples import SessionSample
from bookables.models.shares import ShareEntry
from bookables.models.templates import Template, TemplateVersion
from bookables.models.uploads import Upload
from bookables.models.visits import ConsoleVisit
from bookables.services.admin.leavers.names import names_of
from bookables.services.base import events, permissions, wording
from bookables.services.base.site import zone_of
from bookables.services.people import teaching, users

SOMEONE_ELSE = "(someone else)"
# These values of a message name a person, or a person's desktop.
_NAMING = frozenset(
    {"actor", "teacher", "username", "wanted", "other", "student", "people", "desktop", "desktops"}
)
_ACCOUNT = (
    *("username", "name", "email", "role", "active", "timezone", "language", "last_language"),
    *("ssh_keys", "muted", "reminder_minutes", "awaits_identity"),
)


def export(actor: User, user_id: int) -> dict[str, Any]:
    """Returns the person's data as JSON, in English, and logs that the actor has taken it."""
    permissions.require_admin(actor)
    user = users.get_visible(actor, user_id)
    account = {key: getattr(user, key) for key in _ACCOUNT}
    account |= {"category": user.category.name, "groups": [group.name for group in user.groups]}
    account["has_password"] = bool(user.password_hash)
    data = {"exported_at": _plain(clock.now()), "account": account}
    data |= {name: _rows(query) for name, query in _queries(user).items()}
    data["class_transfer_results"] = _transfer_results(user)
    with in_language(ENGLISH):
        data |= _messages(user)
    with writing():
        user = users.get_visible(actor, user_id)
        events.log(actor, Message("people_event.exported", username=user.username), about=user)
    return data


def _queries(user: User) -> dict[str, Select[Any]]:
    def own(table: Any, columns: str, key: str = "user_id") -> Select[Any]:
        return _select(table, columns).where(getattr(table, key) == user.id)

    def of_desktops(table: Any, columns: str) -> Select[Any]:
        owned = select(Desktop.id).filter_by(owner_id=user.id)
        return _select(table, columns).where(table.desktop_id.in_(owned))

    def of_bookings(table: Any, columns: str) -> Select[Any]:
        owned = select(Booking.id).filter_by(owner_id=user.id)
        return _select(table, columns).where(table.booking_id.in_(owned))

    sizes = "memory_mib vcpus gpu_count disk_gib data_gib"
    desktops = own(Desktop, f"id name {sizes} address created_at deleted_at", "owner_id")
    times = "starts_at ends_at not_before finish_by created_at claimed_at"
    bookings = own(Booking, f"id desktop_id state {times} end_reason command", "owner_id")
    course = Course.name.label("class")
    return {
        "campus_identity": own(Identity, "issuer subject domain groups"),
        "other_usernames": own(OtherUsername, "username"),
        "api_tokens": own(ApiToken, "label created_at"),
        "sign_ins": own(SignIn, "expires_at"),
        "failed_sign_ins": _select(SignInAttempt, "at address").filter_by(username=user.username),
        "password_links": own(PasswordLink, "kind email created_at expires_at"),
        "calendar_feeds": own(Feed, "created_at").add_columns(course).outerjoin(Feed.course),
        "shares": own(ShareEntry, "list_id expires_at"),
        "desktops": desktops.add_columns(Resource.profile).join(Desktop.resource),
        "restore_points": of_desktops(RestorePoint, "desktop_id name created_at"),
        "disk_operations": of_desktops(DiskOperation, "desktop_id kind name state created_at"),
        "connections": own(ConsoleVisit, "desktop_id seen_at"),
        "bookings": bookings.add_columns(Resource.profile, course)
        .join(Booking.resource)
        .outerjoin(Booking.course),
        "refused_requests": of_desktops(RefusedRequest, "desktop_id profile starts_at ends_at"),
        "series_dates": of_desktops(Series, "id desktop_id")
        .add_columns(Meeting.starts_at, Meeting.ends_at)
        .join(Meeting, Meeting.series_id == Series.id),
        "sessions": of_bookings(
            GpuSession, "booking_id started_at ended_at gpu_seconds busy_seconds price"
        ),
        "gpu_readings": of_bookings(SessionSample, "booking_id at used vram_used_mib"),
        "commands": of_bookings(
            CommandRun, "booking_id state started_at ended_at exit_status output"
        ),
        "class_lists": own(Enrolment, "source removed")
        .add_columns(course)
        .join(Course, Course.id == Enrolment.course_id),
        "classes_taught": _select(Course, "name created_at ended_at").where(
            teaching.taught_by(user)
        ),
        "class_transfers": own(ClassTransfer, "kind path started_at", "actor_id"),
        "templates": own(Template, "id name description deleted_at", "owner_id"),
        "template_versions": own(
            TemplateVersion, "template_id number note created_at", "made_by_id"
        ),
        "uploads": own(Upload, "purpose name"),
        "mail": own(Delivery, "kind state created_at"),
    }


def _select(table: Any, columns: str) -> Select[Any]:
    chosen = (getattr(table, name) for name in columns.split())
    return select(*chosen).select_from(table).order_by(*table.__table__.primary_key)


def _rows(query: Select[Any]) -> list[dict[str, Any]]:
    return [{k: _plain(v) for k, v in row.items()} for row in db.session.execute(query).mappings()]


def _plain(value: object) -> object:
    if isinstance(value, Decimal):
        return str(value)
    return value.isoformat() if isinstance(value, date | datetime) else value


def _transfer_results(user: User) -> list[dict[str, Any]]:
    """Returns how each hand-out and collection of the person's classes went for them."""
    attended = select(Booking.meeting_id).filter_by(owner_id=user.id)
    query = _select(ClassTransfer, "kind path started_at results")
    names, found = names_of(user).personal, []
    for row in _rows(query.where(ClassTransfer.meeting_id.in_(attended))):
        own = [result for result in row.pop("results") if result["person"] in names]
        # A result has only a name, so that of a namesake in the class cannot be told from theirs.
        if len(own) == 1:
            found.append(row | own[0])
    return found


def _messages(user: User) -> dict[str, Any]:
    names, zone = names_of(user), zone_of(user)
    own = names.personal | names.desktops

    def words(row: Event | Notice) -> str:
        return wording.word(_without_others(row.message, own), zone) if row.message else row.text

    def by(event: Event) -> str:
        return {None: "the site", user.id: user.username}.get(event.actor_id, SOMEONE_ELSE)

    about = select(Event).filter_by(subject_id=user.id).order_by(Event.id)
    elsewhere = Event.subject_id.is_distinct_from(user.id)
    acted = select(Event).filter_by(actor_id=user.id).where(elsewhere).order_by(Event.id)
    return {
        "notices": [
            {
                "at": _plain(notice.created_at),
                "read_at": _plain(notice.read_at),
                "text": words(notice),
            }
            for notice in fetch_all(events.inbox(user).order_by(Notice.id))
        ],
        "events": [
            {"at": _plain(event.at), "by": by(event), "text": words(event)}
            | {"changes": wording.change_lines(event.changes, zone)}
            for event in fetch_all(about)
        ],
        # These events tell of other people, so only their kind is given.
        "other_actions": [
            {"at": _plain(event.at), "kind": event.message.key if event.message else None}
            for event in fetch_all(acted)
        ],
    }


def _without_others(value: Any, own: Collection[str], *, naming: bool = False) -> Any:
    if isinstance(value, Message):
        values = {k: _without_others(v, own, naming=k in _NAMING) for k, v in value.values.items()}
        return value.with_values(**values)
    if isinstance(value, list):
        return [_without_others(item, own, naming=naming) for item in value]
    return SOMEONE_ELSE if naming and isinstance(value, str) and value not in own else value
