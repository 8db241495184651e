"""Resets a desktop to its template."""

from bookables.core.i18n import N_, _
from bookables.core.messages import Message
from bookables.db import db, writing
from bookables.errors import Conflict
from bookables.models.courses import Course
from bookables.models.desktops import Desktop, Power
from bookables.models.disks import OperationKind
from bookables.models.people import User
from bookables.models.tasks import Task, TaskKind
from bookables.services.base import events, permissions, task_schedule
from bookables.services.desktops import desktop_limits, desktops, restore_points
from bookables.services.storage import disk_operations, image_copies
from hypervisor.volumes import new_serial


def reset(actor: User | None, desktop_id: int) -> Desktop:
    """Creates the system disk again from the template's newest version.

    The old one becomes a restore point if there is room for it, and is otherwise erased. The data
    disk and the bookings stay. A desktop in a session keeps its seat, and starts again if it was
    on. If the actor is None, the caller has already checked the permission.
    """
    with writing():
        if actor is None:
            desktop = db.session.get_one(Desktop, desktop_id)
        else:
            desktop = permissions.get_desktop(actor, desktop_id)
        course = db.session.get(Course, desktop.course_id) if desktop.course_id else None
        template = course.template if course else desktop.template
        if template is None or desktop.deleted_at:
            raise Conflict(_("%(desktop)s has no template to go back to.", desktop=desktop.name))
        if image_copies.is_being_saved(desktop):
            raise Conflict(
                _(
                    "%(desktop)s is being saved as a template. Try again after that.",
                    desktop=desktop.name,
                )
            )
        version = image_copies.version_for(template)
        if operation := disk_operations.running(desktop):
            if operation.kind is OperationKind.IMPORT:
                disk_operations.require_none(desktop)
            disk_operations.abandon(operation, N_("The desktop was reset."), actor=actor)
        if restore_points.can_keep_present_disk(desktop):
            restore_points.keep_present_disk(desktop, N_("Before a reset"))
            desktop.system_serial, desktop.has_disk = new_serial(), False
        powering = task_schedule.pending_tasks(
            Task.desktop_id == desktop.id, Task.kind == TaskKind.POWER_ON
        )
        was_on, before = powering or not desktop.power.is_off, desktop.total_disk_gib
        desktop.template = template
        desktop.copy_template_settings(template, version)
        if actor and not actor.is_admin and desktop.course_id is None:
            desktop_limits.check(
                desktop.owner, disk_gib=desktop.total_disk_gib - before, counted=True
            )
        desktop.wipe, desktop.power = True, Power.NOT_CREATED
        task_schedule.request_desktop_action(desktop, TaskKind.CREATE_DESKTOP)
        if (session := desktops.session_of(desktop)) and session.is_open:
            task_schedule.schedule_start(session, start=False)
            if was_on and not task_schedule.pending_tasks_of(session, TaskKind.START):
                task_schedule.request_desktop_action(desktop, TaskKind.POWER_ON)
        names = {"desktop": desktop.name, "template": template.name}
        events.log(actor, Message("desktop_event.reset", **names), session, about=desktop.owner)
        if actor and actor.id != desktop.owner_id:
            events.notify(
                desktop.owner_id,
                "reset",
                Message("desktop.reset", actor=actor.display_name, **names),
            )
        return desktop
