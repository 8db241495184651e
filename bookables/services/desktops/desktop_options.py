"""Changes a desktop's name and options, which its owner may do at any time."""

from collections.abc import Mapping
from typing import Any

from bookables.core.i18n import _
from bookables.core.messages import Message
from bookables.db import writing
from bookables.errors import Invalid, raise_if_invalid
from bookables.models.desktops import Desktop
from bookables.models.people import User
from bookables.services.base import events, permissions
from bookables.services.desktops import desktops, guest_access


def change(actor: User, desktop_id: int, values: Mapping[str, Any]) -> Desktop:
    """Sets any of `name`, `auto_start`, `cpu_fallback` and `guest_vnc_port`, all or nothing."""
    with writing():
        desktop = permissions.get_desktop(actor, desktop_id)
        wanted = {key: value for key, value in values.items() if value != getattr(desktop, key)}
        if "cpu_fallback" in wanted:
            # A desktop that runs without a GPU uses node memory that nobody has booked.
            permissions.require_admin(actor)
        if "name" in wanted:
            if desktop.course_id:
                raise Invalid(
                    {"name": _("A class's desktop keeps its name, for its teachers' sake.")}
                )
            raise_if_invalid({"name": desktops.name_problem(wanted["name"])})
        if "guest_vnc_port" in wanted:
            guest_access.set_console(actor, desktop_id, wanted.pop("guest_vnc_port"))
        if changes := events.assign(desktop, wanted):
            changed = Message("desktop_event.changed", desktop=desktop.name)
            events.log(actor, changed, changes=changes, about=desktop.owner)
        return desktop
