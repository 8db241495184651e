"""Makes a desktop with a blank disk to install a system on, and changes a desktop's discs."""

from collections.abc import Sequence
from dataclasses import replace

from bookables.core.i18n import _
from bookables.core.messages import Message
from bookables.core.text import number_problem
from bookables.db import db, writing
from bookables.errors import Conflict, Forbidden, Invalid, raise_if_invalid
from bookables.models.desktops import Desktop
from bookables.models.isos import Iso
from bookables.models.people import User
from bookables.models.tasks import TaskKind
from bookables.models.templates import GuestSystem, ImageState
from bookables.services.base import events, permissions, task_schedule
from bookables.services.desktops import consoles, desktops
from bookables.services.storage import isos, templates
from bookables.services.storage.storage_pools import DiskLocation

# The fields of the forms and of the API that name the ISO in each CD drive.
DRIVES = ("first_disc", "second_disc")


def create_blank(
    actor: User, draft: desktops.DesktopDraft, disc_ids: Sequence[int | None]
) -> Desktop:
    """Makes a desktop beside its installer, which may run without a GPU and without a booking.

    It boots from its disk first. That falls through to the installer for as long as the disk is
    blank, so the restarts during an installation do not begin it again.
    """
    permissions.require_admin(actor)
    with writing():
        raise_if_invalid({"disk_gib": number_problem(draft.disk_gib, *templates.DISK_GIB)})
        installer = db.session.get(Iso, disc_ids[0]) if disc_ids[0] else None
        if (
            installer is None
            or installer.state is not ImageState.READY
            or installer.node.deleted_at
        ):
            raise Invalid({DRIVES[0]: _("Choose an ISO that is ready.")})
        location = DiskLocation.of(installer)
        _check_discs(disc_ids, location)
        desktop = desktops.create(actor, replace(draft, standalone_in=location))
        desktop.disc_ids, desktop.cpu_fallback = list(disc_ids), True
        return desktop


def may_change_discs(actor: User, desktop: Desktop) -> bool:
    has_drives = desktop.template is not None and desktop.template.system is not GuestSystem.TINY
    return has_drives and templates.may_author(actor) and consoles.may_open(actor, desktop)


def set_discs(
    actor: User, desktop_id: int, disc_ids: Sequence[int | None], *, boot_from_disc: bool
) -> Desktop:
    """Changes the discs, at once in a running guest that has drives, and the boot order."""
    with writing():
        desktop = permissions.get_desktop(actor, desktop_id)
        if not (templates.may_author(actor) and consoles.may_open(actor, desktop)):
            raise Forbidden(_("Only an admin, or a teacher who owns it, can change its discs."))
        if not may_change_discs(actor, desktop):
            raise Conflict(_("The tiny guest and adopted domains get no CD drives from the site."))
        _check_discs(disc_ids, DiskLocation.of(desktop))
        wanted = {"disc_ids": list(disc_ids), "boot_from_disc": boot_from_disc}
        if events.assign(desktop, wanted):
            task_schedule.request_desktop_action(desktop, TaskKind.RESIZE_DESKTOP)
            event = Message("desktop_event.discs_changed", desktop=desktop.name)
            events.log(actor, event, about=desktop.owner)
        return desktop


def _check_discs(disc_ids: Sequence[int | None], location: DiskLocation) -> None:
    for field, key in zip(DRIVES, disc_ids, strict=True):
        iso = db.session.get(Iso, key) if key else None
        if key and (iso is None or iso.state is not ImageState.READY):
            raise Invalid({field: _("Choose an ISO that is ready.")})
        if iso and not isos.is_usable_on(iso, location):
            place = DiskLocation.of(iso).label
            problem = _(
                "%(iso)s is in %(place)s, which %(node)s cannot read.",
                iso=iso.name,
                place=place,
                node=location.node.name,
            )
            raise Invalid({field: problem})
