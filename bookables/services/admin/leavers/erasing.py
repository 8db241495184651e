"""Erases a person. Their account stays without a name, so that their hours still count."""

from sqlalchemy import delete, func, select, update

from bookables import clock
from bookables.core.i18n import _
from bookables.core.messages import Message
from bookables.core.sharing import Role
from bookables.db import db, fetch_all, writing
from bookables.errors import Conflict
from bookables.models.bookings import Booking
from bookables.models.command_runs import CommandRun
from bookables.models.courses import Course
from bookables.models.desktops import Desktop, new_guest_password, new_guest_secret
from bookables.models.disks import DiskOperation
from bookables.models.notices_and_events import Event
from bookables.models.password_links import PasswordRequest
from bookables.models.people import SignInAttempt, User
from bookables.models.tasks import Task, TaskKind
from bookables.models.templates import Template
from bookables.models.uploads import Upload
from bookables.services.admin import user_deactivation
from bookables.services.admin.leavers import tables
from bookables.services.admin.leavers.mentions import Mentions
from bookables.services.base import events, permissions
from bookables.services.changes.site_changes import SiteChange, site_change
from bookables.services.desktops import desktops
from bookables.services.people import second_accounts, users
from bookables.services.storage import purging


def preview(actor: User, user_id: int) -> SiteChange:
    """Returns what erasing the person would do to bookings, desktops, classes and templates."""
    permissions.require_admin(actor)
    with site_change(actor, dry_run=True) as change:
        _take_off_site(actor, user_id, change)
    return change


def erase(actor: User, user_id: int, *, expected: str = "") -> SiteChange:
    """Erases the person in one transaction. Workers then erase their disks on the nodes.

    `expected` is the fingerprint of a preview, as for `site_change`.
    """
    mentions = Mentions(_get_erasable(actor, user_id))
    with writing():
        # The site change comes first, since it tells people things that name the leaver.
        with site_change(actor, expected=expected) as change:
            user = _take_off_site(actor, user_id, change)
        db.session.flush()
        _delete_rows(user, mentions.redactor.personal)
        _blank_work(user)
        mentions.remove()
        _blank_account(user)
        events.log(actor, Message("people_event.erased", username=user.username))
    return change


def _get_erasable(actor: User, user_id: int) -> User:
    permissions.require_admin(actor)
    user = users.get_visible(actor, user_id)
    if user is actor:
        raise Conflict(_("You cannot erase yourself. Ask another admin."))
    return user


def _take_off_site(actor: User, user_id: int, change: SiteChange) -> User:
    """Ends the person's access, bookings and teaching, and has their desktops purged."""
    user = _get_erasable(actor, user_id)
    user_deactivation.set_active(actor, user_id, False)
    still_there = Desktop.deleted_at.is_(None) | Desktop.kept_until.is_not(None)
    owned = fetch_all(select(Desktop).filter_by(owner_id=user.id).where(still_there).order_by("id"))
    change.notes += _notes(user, list(owned))
    for desktop in owned:
        if desktop.deleted_at is None:
            desktops.discard(actor, desktop)
        if desktop.kept_until:
            purging.purge_desktop(desktop)
    return user


def _notes(user: User, owned: list[Desktop]) -> list[Message]:
    ours = [desktop for desktop in owned if desktop.template]
    classes = select(Course.name).filter_by(teacher_id=user.id, ended_at=None)
    templates = select(Template.name).filter_by(owner_id=user.id, deleted_at=None)
    names = {
        "leaver.desktops": [desktop.name for desktop in ours],
        "leaver.silent_nodes": {desktop.node.name for desktop in ours if desktop.node.error},
        "leaver.adopted": [desktop.name for desktop in owned if desktop.template is None],
        "leaver.classes": fetch_all(classes),
        "leaver.templates": fetch_all(templates),
        "leaver.other_accounts": second_accounts.likely_usernames(user),
    }
    return [Message(key, names=sorted(some)) for key, some in names.items() if some]


def _delete_rows(user: User, personal: set[str]) -> None:
    for column in tables.DELETED:
        db.session.execute(delete(column.table).where(column == user.id))
    for cleared in tables.CLEARED:
        db.session.execute(update(cleared.table).where(cleared == user.id).values({cleared: None}))
    bookings = select(Booking.id).filter_by(owner_id=user.id)
    for table in (Event, CommandRun):
        db.session.execute(delete(table).where(table.booking_id.in_(bookings)))
    for typed in (SignInAttempt.username, PasswordRequest.typed):
        db.session.execute(delete(typed.class_).where(func.lower(typed).in_(personal)))
    # Someone else's roster can list the person, and an expired one may lie here for months.
    db.session.execute(delete(Upload).where(Upload.expires_at <= clock.real_now()))
    db.session.expire_all()


def _blank_work(user: User) -> None:
    """Takes what the person typed, and what their guests said, out of the rows that stay."""
    owned = select(Desktop.id).filter_by(owner_id=user.id)
    own_tasks = Task.desktop_id.in_(owned)
    for statement in (
        update(Booking).filter_by(owner_id=user.id).values(command=None, defect=None),
        update(DiskOperation)
        .where(DiskOperation.desktop_id.in_(owned))
        .values(name="", error=None),
        delete(Task).where(own_tasks, Task.kind == TaskKind.NOTIFY),
        update(Task).where(own_tasks).values(note=None, error=None),
    ):
        db.session.execute(statement)
    for desktop in fetch_all(select(Desktop).filter_by(owner_id=user.id)):
        desktop.name, desktop.address, desktop.error = f"(erased {desktop.id})", None, None
        desktop.sealed_guest_password = new_guest_password()
        desktop.sealed_guest_secret = new_guest_secret()


def _blank_account(user: User) -> None:
    """Only the category is kept. No living account can have a username with a space in it."""
    user.username, user.name, user.email = f"(erased {user.id})", "", ""
    user.password_hash = user.timezone = user.language = user.last_language = user.ssh_keys = None
    user.role, user.awaits_identity, user.muted = Role.USER, False, []
    user.erased_at = clock.now()
