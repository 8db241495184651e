"""Creating, changing and deleting desktops.

These functions change the database and schedule tasks. The workers then act on the node.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from uuid import uuid4

from sqlalchemy import bindparam, func, select

from bookables import clock
from bookables.core import max_lengths
from bookables.core.i18n import N_, _, join_with_or
from bookables.core.lifecycle import HOLDING, QUEUED, BookingState
from bookables.core.messages import Message
from bookables.core.text import is_plain, number_problem, text_problem
from bookables.db import db, fetch_all, fetch_one, let_others_write, require_writing, writing
from bookables.errors import Forbidden, Invalid, raise_if_invalid
from bookables.models.bookings import Booking
from bookables.models.desktops import Desktop
from bookables.models.fleets import Purpose
from bookables.models.hardware import Node, Resource
from bookables.models.people import User
from bookables.models.tasks import TaskKind
from bookables.models.templates import GuestSystem, Template, TemplateVersion
from bookables.services.base import events, permissions, task_schedule
from bookables.services.base.site import get_site
from bookables.services.bookings import transitions
from bookables.services.capacity import desktop_fit
from bookables.services.desktops import desktop_limits
from bookables.services.hardware import catalog
from bookables.services.hardware.fleet_access import FleetAccess
from bookables.services.storage import (
    disk_operations,
    image_copies,
    purging,
    storage_pools,
    templates,
)
from bookables.services.storage.storage_pools import DiskLocation

GPU_COUNT = (1, 16)
_SESSIONS = select(Booking).filter_by(desktop_id=bindparam("id"), state=BookingState.ACTIVE)
_BY_NAME = select(Desktop).filter_by(name=bindparam("name"), deleted_at=None)


@dataclass(frozen=True)
class DesktopDraft:
    name: str
    owner: User
    resource: Resource
    template: Template
    # If the memory or the number of vCPUs is None, the template's is used.
    memory_mib: int | None = None
    vcpus: int | None = None
    node: Node | None = None
    gpu_count: int = 1
    purpose: Purpose = Purpose.DESKTOPS
    # The size of a second disk, which a reset does not erase.
    data_gib: int = 0
    # The size of the system disk, if it is to be larger than the template says.
    disk_gib: int = 0
    # If this is given, the system disk is made there, and rests on no image.
    standalone_in: DiskLocation | None = None


def get_named(actor: User, name: str) -> Desktop:
    return permissions.require_visible(actor, find_named(name) if is_plain(name) else None)


def find_named(name: str) -> Desktop | None:
    return fetch_one(_BY_NAME, name=name)


def templates_for(user: User) -> list[Template]:
    return templates.usable(user)


def open_bookings(desktop: Desktop) -> Sequence[Booking]:
    """Returns the desktop's bookings that hold seats, in order of their start."""
    query = select(Booking).where(Booking.desktop_id == desktop.id, Booking.state.in_(HOLDING))
    return db.session.scalars(query.order_by(Booking.starts_at)).all()


def session_of(desktop: Desktop) -> Booking | None:
    return next(iter(sessions_of(desktop)), None)


def sessions_of(desktop: Desktop) -> list[Booking]:
    """Returns the desktop's active bookings. There are two only during a handover to the next."""
    found = fetch_all(_SESSIONS, id=desktop.id)
    return sorted((b for b in found if b.state is BookingState.ACTIVE), key=lambda b: b.starts_at)


def create(actor: User | None, draft: DesktopDraft) -> Desktop:
    with writing():
        memory_mib = draft.template.memory_mib if draft.memory_mib is None else draft.memory_mib
        vcpus = draft.template.vcpus if draft.vcpus is None else draft.vcpus
        raise_if_invalid(
            {
                "name": name_problem(draft.name),
                "memory_mib": number_problem(memory_mib, *templates.MEMORY_MIB),
                "vcpus": number_problem(vcpus, *templates.VCPUS),
                "gpu_count": number_problem(draft.gpu_count, *GPU_COUNT),
                "data_gib": number_problem(draft.data_gib, 0, templates.DISK_GIB[1]),
                "disk_gib": number_problem(draft.disk_gib, 0, templates.DISK_GIB[1]),
            }
        )
        if actor is not None and not actor.is_admin:
            _check_self_service(actor, draft)
        raise_if_invalid({"profile": templates.gpu_problem(draft.template, draft.resource)})
        if location := draft.standalone_in:
            if draft.template.system is GuestSystem.TINY:
                raise Invalid({"template": _("The tiny guest takes no other system.")})
            version, reaching = (
                None,
                filter(location.is_reached_from, catalog.all_nodes(cards=False)),
            )
            require_offered(list(reaching), draft.resource)
        else:
            version = image_copies.version_for(draft.template)
            location = image_copies.location_for(version, _choose_node(draft, version))
        desktop = Desktop(
            name=draft.name,
            owner=draft.owner,
            template=draft.template,
            node=location.node,
            pool=location.pool,
            data_gib=draft.data_gib,
            disk_gib=draft.disk_gib,
            resource=draft.resource,
            gpu_count=draft.gpu_count,
            purpose=draft.purpose,
            memory_mib=memory_mib,
            vcpus=vcpus,
            uuid=str(uuid4()),
            created_at=clock.now(),
        )
        desktop.copy_template_settings(draft.template, version)
        if actor is not None and not actor.is_admin:
            disk_gib = desktop.total_disk_gib
            desktop_limits.check(actor, desktops=1, memory_mib=memory_mib, disk_gib=disk_gib)
        db.session.add(desktop)
        db.session.flush()
        task_schedule.request_desktop_action(desktop, TaskKind.CREATE_DESKTOP)
        events.log(
            actor,
            Message("desktop_event.created", desktop=desktop.name, username=draft.owner.username),
            about=draft.owner,
        )
        return desktop


def reconfigure(
    actor: User | None, desktop: Desktop, owner: User, resource: Resource, values: dict[str, object]
) -> bool:
    """Changes a desktop's owner, resource and other values, and returns whether any changed."""
    require_writing()
    permissions.require_admin(actor)
    changes = events.assign(desktop, values)
    if owner is not desktop.owner:
        changes["owner"] = [desktop.owner.username, owner.username]
    if resource is not desktop.resource:
        changes["profile"] = [desktop.resource.profile, resource.profile]
    if changes.keys() & {"profile", "gpu_count"}:
        check_gpu(desktop, resource)
    booked = [
        key for key in ("owner", "profile", "memory_mib", "gpu_count", "purpose") if key in changes
    ]
    if booked and open_bookings(desktop):
        raise Invalid({booked[0]: _("This desktop has bookings that rest on it. End them first.")})
    if changes.keys() & {"owner", "profile"}:
        queued = select(Booking).where(Booking.state.in_(QUEUED), Booking.ends_at > clock.now())
        for booking in db.session.scalars(queued.filter_by(desktop_id=desktop.id)).all():
            transitions.end(actor, booking, Message("cause.desktop_changed"))
    if resized := [key for key in ("memory_mib", "vcpus") if key in changes]:
        if desktop.template is None:
            raise Invalid({resized[0]: _("An adopted domain is resized in libvirt.")})
        task_schedule.request_desktop_action(desktop, TaskKind.RESIZE_DESKTOP)
    desktop.owner, desktop.resource = owner, resource
    if changes:
        # A change of owner names two people, who may have different managers.
        about = None if "owner" in changes else owner
        events.log(
            actor,
            Message("desktop_event.changed", desktop=desktop.name),
            changes=changes,
            about=about,
        )
    return bool(changes)


def check_gpu(desktop: Desktop, resource: Resource) -> None:
    """Raises `Invalid` unless the resource can be the desktop's usual GPU."""
    with_disk_access = storage_pools.nodes_with_disk_access(desktop)
    if resource is not desktop.resource:
        require_offered(with_disk_access, resource)
        if desktop.template:
            raise_if_invalid({"profile": templates.gpu_problem(desktop.template, resource)})
    raise_if_invalid({"gpu_count": number_problem(desktop.gpu_count, *GPU_COUNT)})
    candidates = [node for node in catalog.seats_by_node(resource) if node in with_disk_access]
    _nodes_with_enough_gpus(desktop.gpu_count, resource, candidates)


def delete(actor: User, desktop_id: int) -> None:
    """Deletes the desktop and ends its bookings.

    Its disks are kept for some days, in which it can be brought back. An adopted domain stays on
    its node.
    """
    with writing(in_parts=True):
        discard(actor, permissions.get_desktop(actor, desktop_id))


def discard(actor: User, desktop: Desktop) -> None:
    """Does the work of `delete`, for a caller that has already checked the actor's permission."""
    with writing():
        # The bookings are read again, since the owner may add one while others have the lock.
        while remaining := [booking for booking in open_bookings(desktop) if booking.is_open]:
            for booking in remaining:
                if booking.is_open:
                    transitions.end(actor, booking, Message("cause.desktop_deleted"))
                let_others_write()
        if operation := disk_operations.running(desktop):
            disk_operations.abandon(operation, N_("The desktop was deleted."), actor=actor)
        desktop.deleted_at, desktop.owner_may_bring_back = clock.now(), actor.id == desktop.owner_id
        days = get_site().keep_deleted_days
        if days and (desktop.has_disk or desktop.data_gib or purging.points_of(desktop)):
            desktop.kept_until = desktop.deleted_at + timedelta(days=days)
            task_schedule.request_desktop_action(desktop, TaskKind.UNDEFINE_DESKTOP)
        else:
            purging.purge_desktop(desktop)
        events.log(
            actor, Message("desktop_event.deleted", desktop=desktop.name), about=desktop.owner
        )


def name_problem(name: str) -> str | None:
    if problem := text_problem(name, max_lengths.DESKTOP_NAME):
        return problem
    # The name is used as a path segment in the API's URLs.
    if "/" in name or not name.strip(".") or name != name.strip():
        return _("A name needs more than dots, no slash, and no space at either end.")
    return _("Another desktop has this name.") if find_named(name) else None


def require_offered(nodes: Sequence[Node], resource: Resource) -> None:
    """Raises `Invalid` unless a card on one of these nodes offers the resource."""
    if {node.uri for node in nodes}.isdisjoint(n.uri for n in catalog.seats_by_node(resource)):
        names = join_with_or(node.name for node in nodes)
        raise Invalid(
            {
                "profile": _(
                    "No card on %(names)s offers %(profile)s.",
                    names=names,
                    profile=resource.profile,
                )
            }
        )


def _check_self_service(actor: User, draft: DesktopDraft) -> None:
    if draft.owner.id != actor.id or draft.memory_mib or draft.vcpus:
        raise Forbidden(_("Only an admin can choose a desktop's owner or size."))
    if draft.template not in templates_for(actor):
        raise Invalid({"template": _("That template is not shared with you.")})
    if not permissions.is_shared_with(draft.resource.share_list, actor):
        raise Invalid({"profile": _("That GPU is not shared with you.")})


def _nodes_with_enough_gpus(count: int, resource: Resource, nodes: list[Node]) -> list[Node]:
    """Returns the nodes that could give one desktop this many GPUs, or raises if none could."""
    raise_if_invalid({"gpu_count": desktop_fit.nvlink_problem(count, resource, nodes)})
    if count == 1:
        return nodes
    profile, seats = resource.profile, catalog.seats_by_node(resource, count)
    raise_if_invalid({"gpu_count": desktop_fit.driver_problem(count, profile, nodes)})
    able = [node for node in nodes if node.read_at is None or seats[node] >= count]
    if not able:
        all_seats = catalog.seats_by_node(resource)
        most = max((all_seats[node] for node in nodes), default=0)
        problem = _(
            "A desktop's GPUs must be on one node, and none has more than %(most)s of %(profile)s.",
            most=most,
            profile=profile,
        )
        raise Invalid({"gpu_count": problem})
    return able


def _choose_node(draft: DesktopDraft, version: TemplateVersion | None) -> Node:
    """Chooses the node for a new desktop.

    In order of importance, it prefers a node that has seats, is reachable, has the image, and has
    the fewest desktops per seat.
    """
    seats = catalog.seats_by_node(draft.resource, draft.gpu_count)
    nodes = [node for node in seats if draft.node in (None, node)]
    if not nodes:
        profile = draft.resource.profile
        raise Invalid(
            {
                "profile": _(
                    "No node that can hold this desktop offers %(profile)s.", profile=profile
                )
            }
        )
    if not (nodes := FleetAccess().open_nodes(nodes, draft.owner.id, draft.purpose)):
        problem = _(
            "Every node with %(profile)s is drained, or in a fleet that is not open to "
            "%(username)s for %(purpose)s.",
            profile=draft.resource.profile,
            username=draft.owner.username,
            purpose=draft.purpose.label.lower(),
        )
        raise Invalid({"purpose": problem})
    nodes = _nodes_with_enough_gpus(draft.gpu_count, draft.resource, nodes)
    counted = select(Desktop.node_id, func.count()).filter_by(
        resource_id=draft.resource.id, deleted_at=None
    )
    desktops = dict(db.session.execute(counted.group_by(Desktop.node_id)).all())

    def rank(node: Node) -> tuple[bool, bool, bool, float]:
        unusable = node.error is not None
        lacks = version is not None and not image_copies.has_copy(
            version, image_copies.location_for(version, node)
        )
        share = (desktops.get(node.id, 0) + 1) / (seats[node] or 1)
        return not seats[node], unusable, lacks, share

    return min(nodes, key=rank)
