"""Adds a template's versions by upload or from a pool, copies them to nodes, and deletes them."""

from typing import IO

from bookables import clock
from bookables.core import max_lengths
from bookables.core.i18n import _
from bookables.core.messages import Message
from bookables.core.text import text_problem
from bookables.db import db, require_writing, writing
from bookables.errors import Conflict, Invalid, NotFound, raise_if_invalid
from bookables.models.hardware import Node
from bookables.models.people import User
from bookables.models.templates import (
    GuestSystem,
    ImageOrigin,
    ImageState,
    Template,
    TemplateVersion,
)
from bookables.services.base import events, permissions
from bookables.services.hardware import catalog
from bookables.services.storage import image_copies, staged_uploads, storage_pools, templates
from bookables.services.storage.storage_pools import DiskLocation
from hypervisor.errors import BadImage
from hypervisor.images import inspect_image


def get_version(actor: User, template_id: int, number: int) -> TemplateVersion:
    versions = templates.get_managed(actor, template_id).versions
    if version := next((v for v in versions if v.number == number), None):
        return version
    raise NotFound(_("There is no such version."))


def all_locations() -> list[DiskLocation]:
    """Returns every location where a disk can be stored, with the declared pools first."""
    found: list[DiskLocation] = []
    for node in catalog.all_nodes():
        found += [p for p in storage_pools.locations_on(node) if not any(map(p.same_as, found))]
    return sorted(found, key=lambda location: (location.pool is None, not location.is_shared))


def find_location(node: str | None, pool: str | None) -> DiskLocation:
    """Returns the best location with this node and pool. None matches any node, or any pool.

    An empty pool name means the pool that the site creates on the node.
    """
    locations = (
        storage_pools.locations_on(storage_pools.find_node(node)) if node else all_locations()
    )
    for location in locations:
        if pool is None or pool == (location.pool.name if location.pool else ""):
            return location
    raise Invalid(
        {"pool": _("No such pool is declared there.") if locations else _("Add a node first.")}
    )


def adopt(
    actor: User, template_id: int, node: str | None, pool: str, volume: str, note: str = ""
) -> TemplateVersion:
    """Adds a version whose image is a volume that is already in a storage pool."""
    permissions.require_admin(actor)
    with writing():
        template = templates.get_managed(actor, template_id)
        return add_adopted(actor, template, find_location(node, pool), volume, note)


def add_adopted(
    actor: User | None, template: Template, location: DiskLocation, volume: str, note: str = ""
) -> TemplateVersion:
    """Does the work of `adopt`, for a caller that has already checked the actor's permission."""
    require_writing()
    raise_if_invalid({"volume": storage_pools.name_problem(volume)})
    if volume.startswith("bookables-"):
        raise Invalid({"volume": _("That belongs to a desktop or a template, and may change.")})
    version = new_version(actor, template, ImageOrigin.POOL, volume, note)
    copy = image_copies.add(version, location, ImageState.PREPARING)
    copy.volume, copy.adopted = volume, True
    image_copies.begin(copy)
    return version


def begin_upload(
    actor: User,
    template_id: int,
    name: str,
    size: int,
    node: str | None = None,
    pool: str | None = None,
    note: str = "",
) -> TemplateVersion:
    """Adds a version that waits for its image, which `receive` then takes in parts."""
    permissions.require_admin(actor)
    with writing():
        template = templates.get_managed(actor, template_id)
        staged_uploads.check_announced(name, size)
        location = find_location(node, pool)
        version = new_version(actor, template, ImageOrigin.UPLOAD, name, note)
        version.state, version.size = ImageState.UPLOADING, size
        image_copies.add(version, location, ImageState.UPLOADING)
        return version


def received(version: TemplateVersion) -> int:
    """Returns how many bytes of the version's upload the server has."""
    if version.state is not ImageState.UPLOADING:
        return version.size or 0
    return staged_uploads.received(image_copies.staged_file(version))


def receive(
    actor: User, template_id: int, number: int, offset: int, body: IO[bytes]
) -> TemplateVersion:
    """Stores one part of an upload, which may be a part that was sent before.

    After the last part, a worker copies the image to its pool.
    """
    permissions.require_admin(actor)
    version = get_version(actor, template_id, number)
    if version.state is not ImageState.UPLOADING:
        # The client did not get the answer to its last part, and has sent that part again.
        if version.origin is ImageOrigin.UPLOAD and offset > 0:
            return version
        raise Conflict(_("This upload is over."))
    path, size = image_copies.staged_file(version), version.size or 0
    with staged_uploads.locked(path) as file:
        if version.state is not ImageState.UPLOADING:
            raise Conflict(_("This upload is over."))
        header, is_whole = staged_uploads.append(file, offset, size, body)
        try:
            facts = inspect_image(header, size, must_boot=True) if header else None
        except BadImage as error:
            with writing():
                events.log(
                    actor,
                    Message(
                        "storage_event.upload_refused", source=version.source, cause=str(error)
                    ),
                )
                # The rows are deleted outright, so the version's number can be used again.
                for row in (*version.copies, version):
                    db.session.delete(row)
                path.unlink(missing_ok=True)
            raise Invalid({"file": str(error)}) from None
        if facts and is_whole:
            with writing():
                if version.state is ImageState.UPLOADING:
                    version.state, version.format = ImageState.PREPARING, facts.format
                    version.capacity = facts.capacity
                    image_copies.begin(version.copies[0])
    return version


def nodes_lacking(version: TemplateVersion) -> list[Node]:
    """Returns the nodes that have cards but no copy of this version."""
    nodes = [node for node in catalog.all_nodes() if node.cards]
    return [
        n
        for n in nodes
        if not image_copies.has_copy(version, image_copies.location_for(version, n))
    ]


def distribute(actor: User, template_id: int, number: int, nodes: list[str] | None = None) -> int:
    """Copies a version to these nodes, or to all that lack it. Returns how many copies began.

    If the version is an upload that failed to reach its pool, this tries that again instead.
    """
    with writing():
        version = get_version(actor, template_id, number)
        if version.state is ImageState.FAILED and image_copies.staged_file(version).exists():
            version.state, version.error = ImageState.PREPARING, None
            image_copies.begin(version.copies[0])
            return 1
        if version.state is not ImageState.READY:
            raise Conflict(_("This version is not ready."))
        begun = 0
        chosen = [storage_pools.find_node(name, "nodes") for name in nodes or ()]
        for node in chosen or nodes_lacking(version):
            location = image_copies.location_for(version, node)
            begun += not image_copies.has_copy(version, location)
            image_copies.ensure(version, location)
        if begun:
            events.log(
                actor,
                Message(
                    "storage_event.version_copying", number=number, template=version.template.name
                ),
            )
        return begun


def delete_version(actor: User, template_id: int, number: int) -> None:
    with writing():
        version = get_version(actor, template_id, number)
        image_copies.discard(version)
        events.log(
            actor,
            Message("storage_event.version_deleted", number=number, template=version.template.name),
            about=version.template.owner,
        )


def new_version(
    actor: User | None, template: Template, origin: ImageOrigin, source: str, note: str
) -> TemplateVersion:
    require_writing()
    raise_if_invalid({"note": text_problem(note, max_lengths.NOTE, required=False)})
    if template.built_in or (
        template.system is GuestSystem.TINY and origin is not ImageOrigin.DESKTOP
    ):
        raise Conflict(_("The tiny guest takes no image. Make a new template for it."))
    version = TemplateVersion(
        number=1 + max((earlier.number for earlier in template.history), default=0),
        note=note,
        origin=origin,
        source=source,
        state=ImageState.PREPARING,
        made_by=actor,
        created_at=clock.now(),
    )
    template.history.insert(0, version)
    db.session.flush()
    added = Message(
        "storage_event.version_added", number=version.number, template=template.name, source=source
    )
    # An admin can save anyone's desktop into a template, so only the owner's own act is about them.
    events.log(actor, added, about=actor if actor is template.owner else None)
    return version
