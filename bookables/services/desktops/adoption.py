"""Makes desktops of libvirt domains that Bookables did not create."""

from sqlalchemy import select

from bookables import clock
from bookables.core.i18n import _
from bookables.core.messages import Message
from bookables.db import db, writing
from bookables.errors import Invalid, raise_if_invalid
from bookables.models.desktops import Desktop, Power
from bookables.models.hardware import ForeignDomain, Resource
from bookables.models.people import User
from bookables.services.base import events, permissions, task_schedule
from bookables.services.desktops import desktops


def adoptable(actor: User) -> list[ForeignDomain]:
    """Returns the domains that Bookables did not create and has not adopted."""
    permissions.require_admin(actor)
    taken = select(Desktop.uuid).filter_by(deleted_at=None)
    query = select(ForeignDomain).where(ForeignDomain.uuid.not_in(taken))
    # Nodes that share one libvirt report the same domains, so duplicates are dropped.
    found = db.session.scalars(query.order_by(ForeignDomain.name))
    return list({domain.uuid: domain for domain in found}.values())


def adopt(actor: User, uuid: str, name: str, owner: User, resource: Resource) -> Desktop:
    """Makes an existing domain a desktop."""
    with writing():
        domain = next((domain for domain in adoptable(actor) if domain.uuid == uuid), None)
        if domain is None:
            raise Invalid({"domain": _("No node reports that domain as free to adopt.")})
        raise_if_invalid({"name": desktops.name_problem(name)})
        desktops.require_offered([domain.node], resource)
        desktop = Desktop(
            name=name,
            owner=owner,
            node=domain.node,
            resource=resource,
            memory_mib=domain.memory_mib,
            vcpus=domain.vcpus,
            uuid=uuid,
            power=Power.RUNNING if domain.running else Power.STOPPED,
            created_at=clock.now(),
        )
        db.session.add(desktop)
        task_schedule.inspect_soon(domain.node)
        events.log(
            actor,
            Message(
                "desktop_event.adopted", domain=domain.name, desktop=name, username=owner.username
            ),
            about=owner,
        )
        return desktop
