"""Where a template's versions lie. Call everything that changes something inside `writing`."""

from pathlib import Path

from sqlalchemy import bindparam, func, select

from bookables.db import after_commit, db, fetch_rows
from bookables.errors import Conflict
from bookables.models.desktops import Desktop
from bookables.models.hardware import Node
from bookables.models.tasks import Task, TaskKind, TaskState
from bookables.models.templates import ImageCopy, ImageState, Template, TemplateVersion
from bookables.services.base.site import get_site
from bookables.services.storage import storage_pools
from bookables.services.storage.storage_pools import DiskLocation
from bookables.settings import current_settings

PRESENT = (ImageState.UPLOADING, ImageState.PREPARING, ImageState.READY)

_SAVING = select(Task.id).filter_by(
    desktop_id=bindparam("id"), state=TaskState.PENDING, kind=TaskKind.SAVE_IMAGE
)


def staged_file(version: TemplateVersion) -> Path:
    """Holds an upload until it is in a pool."""
    return current_settings().home / "uploads" / f"{version.id}.image"


def version_for(template: Template) -> TemplateVersion | None:
    """What a new or reset desktop gets. It waits for one that is still being prepared."""
    preparing = (v for v in template.versions if v.state is ImageState.PREPARING)
    version = template.current or next(preparing, None)
    if version is None and not template.built_in:
        raise Conflict(f"The template {template.name} has no image yet.")
    return version


def copy_at(version: TemplateVersion, place: DiskLocation) -> ImageCopy | None:
    there = [copy for copy in version.copies if DiskLocation.of(copy).same_as(place)]
    return min(there, key=lambda copy: copy.state not in PRESENT, default=None)


def has_copy(version: TemplateVersion | None, place: DiskLocation) -> bool:
    copy = copy_at(version, place) if version else None
    return version is None or (copy is not None and copy.state in PRESENT)


def place_for(version: TemplateVersion | None, node: Node) -> DiskLocation:
    """Where a desktop's disk goes on this node: beside its image, if the node has that."""
    places = storage_pools.places_on(node)
    return next((place for place in places if has_copy(version, place)), places[0])


def ensure(version: TemplateVersion, place: DiskLocation) -> ImageCopy:
    """Has the version copied there, unless it is there or on its way."""
    copy = copy_at(version, place) or add(version, place, ImageState.FAILED)
    if copy.state not in PRESENT:
        copy.node = place.node
        begin(copy)
    return copy


def add(version: TemplateVersion, place: DiskLocation, state: ImageState) -> ImageCopy:
    name = f"bookables-{get_site().key}-template-{version.template_id}-v{version.number}.img"
    copy = ImageCopy(node=place.node, pool=place.pool, volume=name, state=state)
    version.copies.append(copy)
    db.session.flush()
    return copy


def begin(copy: ImageCopy, desktop: Desktop | None = None) -> None:
    """With a desktop, the copy is made from its disk."""
    copy.state, copy.error, copy.copied = ImageState.PREPARING, None, 0
    kind = TaskKind.SAVE_IMAGE if desktop else TaskKind.COPY_IMAGE
    storage_pools.put_due(Task(kind=kind, copy_id=copy.id, node=copy.node, desktop=desktop))


def is_being_saved(desktop: Desktop) -> bool:
    return bool(fetch_rows(_SAVING, id=desktop.id))


def desktops_on(version: TemplateVersion) -> int:
    alive = Desktop.deleted_at.is_(None) | Desktop.id.in_(storage_pools.with_disks())
    query = select(func.count(Desktop.id)).where(Desktop.version_id == version.id, alive)
    return db.session.scalar(query) or 0


def discard(version: TemplateVersion) -> None:
    """Raises `Conflict` while a desktop's disk rests on it."""
    if count := desktops_on(version):
        users = "A desktop uses" if count == 1 else f"{count} desktops use"
        raise Conflict(
            f"{users} version {version.number} of {version.template.name}. "
            "Delete them, or reset them to a newer version."
        )
    version.state, staged = ImageState.DELETED, staged_file(version)
    after_commit(lambda: staged.unlink(missing_ok=True))
    for copy in version.copies:
        if not copy.adopted and copy.state is not ImageState.UPLOADING:
            storage_pools.put_due(Task(kind=TaskKind.DELETE_IMAGE, copy_id=copy.id, node=copy.node))
        copy.state = ImageState.DELETED
