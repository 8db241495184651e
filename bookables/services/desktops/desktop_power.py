"""Powers desktops on and off, by scheduling the tasks that workers run on the node."""

from bookables.core.i18n import N_, _
from bookables.core.messages import Message
from bookables.db import writing
from bookables.errors import Conflict
from bookables.models.people import User
from bookables.models.tasks import TaskKind
from bookables.services.base import events, permissions, task_schedule
from bookables.services.desktops import cpu_sessions, desktops


def power_on(actor: User, desktop_id: int) -> None:
    """Starts the desktop in its session, or else without a GPU, if that is allowed."""
    with writing():
        desktop = permissions.get_desktop(actor, desktop_id)
        session = desktops.session_of(desktop)
        if session and not session.is_open:
            raise Conflict(_("This desktop's booking is ending."))
        if session is None:
            cpu_sessions.begin(desktop)
        task_schedule.request_desktop_action(desktop, TaskKind.POWER_ON)
        events.log(
            actor,
            Message("desktop_event.powered_on", desktop=desktop.name),
            session,
            about=desktop.owner,
        )


def power_off(actor: User, desktop_id: int, *, force: bool = False) -> None:
    """Shuts the desktop down, or with `force` cuts its power. The owner keeps any booked seat."""
    with writing():
        desktop = permissions.get_desktop(actor, desktop_id)
        if session := desktops.session_of(desktop):
            task_schedule.skip(
                task_schedule.pending_tasks_of(session, TaskKind.START),
                N_("The owner turned it off."),
            )
        task_schedule.request_desktop_action(
            desktop, TaskKind.FORCE_OFF if force else TaskKind.POWER_OFF
        )
        key = "desktop_event.forced_off" if force else "desktop_event.shut_down"
        events.log(actor, Message(key, desktop=desktop.name), session, about=desktop.owner)
