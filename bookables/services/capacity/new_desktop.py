"""Stands in for the desktop of someone who asks about a GPU before making a desktop for it."""

from bookables.models.desktops import Desktop
from bookables.models.fleets import Purpose
from bookables.models.hardware import Resource
from bookables.models.people import User
from bookables.services.storage import templates


def smallest_possible(owner: User, resource: Resource) -> Desktop | None:
    """Returns the smallest desktop that the person could make, or None if no template allows one.

    The desktop is never saved, and its disk could be on any node.
    """
    suitable = [t for t in templates.usable(owner) if not templates.gpu_problem(t, resource)]
    if not suitable:
        return None
    return Desktop(
        id=0,
        owner=owner,
        owner_id=owner.id,
        resource=resource,
        purpose=Purpose.DESKTOPS,
        gpu_count=1,
        memory_mib=min(template.memory_mib for template in suitable),
    )
