"""Tracks the copies of each template version's image in the nodes' storage pools."""

from pathlib import Path

from sqlalchemy import bindparam, exists, func, select

from bookables.core.i18n import _, ngettext
from bookables.db import after_commit, db, fetch_all, fetch_rows, require_writing, writing
from bookables.errors import Conflict
from bookables.models.desktops import Desktop
from bookables.models.disks import RestorePoint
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
_NEEDED = exists().where(RestorePoint.version_id == TemplateVersion.id) | exists().where(
    Desktop.version_id == TemplateVersion.id,
    Desktop.deleted_at.is_(None) | Desktop.kept_until.is_not(None),
)


def staged_file(version: TemplateVersion) -> Path:
    """Returns the file on the server that holds an upload until it has been copied to a pool."""
    return current_settings().home / "uploads" / f"{version.id}.image"


def version_for(template: Template) -> TemplateVersion | None:
    """Returns the version that a new or reset desktop gets.

    If no version is ready, it returns one that is being prepared, and the desktop waits for it. The
    built-in template needs no version.
    """
    preparing = (v for v in template.versions if v.state is ImageState.PREPARING)
    version = template.current or next(preparing, None)
    if version is None and not template.built_in:
        raise Conflict(_("The template %(template)s has no image yet.", template=template.name))
    return version


def copy_at(version: TemplateVersion, location: DiskLocation) -> ImageCopy | None:
    """Returns the version's copy at this location, preferring one that is ready or being made."""
    there = [copy for copy in version.copies if DiskLocation.of(copy).same_as(location)]
    return min(there, key=lambda copy: copy.state not in PRESENT, default=None)


def sources_of(version: TemplateVersion) -> list[tuple[ImageCopy, Node]]:
    """Returns each ready copy of the version, once with every node that can read it."""
    found = []
    for copy in (copy for copy in version.copies if copy.state is ImageState.READY):
        sharing = copy.pool.members if copy.pool and copy.pool.shared else []
        nodes = [copy.node, *(member.node for member in sharing if member.error is None)]
        found += [(copy, node) for node in nodes if node.deleted_at is None]
    return found


def has_copy(version: TemplateVersion | None, location: DiskLocation) -> bool:
    """Whether a copy is ready or being made at this location. With no version, none is needed."""
    copy = copy_at(version, location) if version else None
    return version is None or (copy is not None and copy.state in PRESENT)


def location_for(version: TemplateVersion | None, node: Node) -> DiskLocation:
    """Returns where a desktop's disk goes on this node, preferring a pool that has its image."""
    locations = storage_pools.locations_on(node)
    return next((location for location in locations if has_copy(version, location)), locations[0])


def ensure(version: TemplateVersion, location: DiskLocation) -> ImageCopy:
    """Returns the copy at this location, and starts making it unless it is ready or being made."""
    require_writing()
    copy = copy_at(version, location) or add(version, location, ImageState.FAILED)
    if copy.state not in PRESENT:
        copy.node = location.node
        begin(copy)
    return copy


def add(version: TemplateVersion, location: DiskLocation, state: ImageState) -> ImageCopy:
    """Adds the row for a copy. `begin` then has a worker make the copy."""
    require_writing()
    name = f"bookables-{get_site().key}-template-{version.template_id}-v{version.number}.img"
    copy = ImageCopy(node=location.node, pool=location.pool, volume=name, state=state)
    version.copies.append(copy)
    db.session.flush()
    return copy


def begin(copy: ImageCopy, desktop: Desktop | None = None) -> None:
    """Schedules the task that makes the copy. If a desktop is given, its disk is the source."""
    require_writing()
    copy.state, copy.error, copy.copied = ImageState.PREPARING, None, 0
    kind = TaskKind.SAVE_IMAGE if desktop else TaskKind.COPY_IMAGE
    storage_pools.schedule_now(Task(kind=kind, copy_id=copy.id, node=copy.node, desktop=desktop))


def is_being_saved(desktop: Desktop) -> bool:
    return bool(fetch_rows(_SAVING, id=desktop.id))


def desktops_on(version: TemplateVersion) -> int:
    """Counts the desktops that use the version, leaving out deleted ones."""
    query = select(func.count(Desktop.id)).filter_by(version_id=version.id, deleted_at=None)
    return db.session.scalar(query) or 0


def discard(version: TemplateVersion) -> None:
    """Deletes the version and its copies. Raises `Conflict` if a desktop's disk depends on it.

    The copies stay for as long as a deleted desktop or a restore point rests on them. An adopted
    volume is left in its pool.
    """
    require_writing()
    if count := desktops_on(version):
        raise Conflict(
            ngettext(
                "A desktop uses version %(number)s of %(template)s. "
                "Delete them, or reset them to a newer version.",
                "%(num)s desktops use version %(number)s of %(template)s. "
                "Delete them, or reset them to a newer version.",
                count,
                number=version.number,
                template=version.template.name,
            )
        )
    keep_copies = version.state is ImageState.READY and is_needed(version)
    version.state, staged = ImageState.DELETED, staged_file(version)
    after_commit(lambda: staged.unlink(missing_ok=True))
    if not keep_copies:
        _delete_copies(version)


def is_needed(version: TemplateVersion) -> bool:
    """Whether a desktop that has not been erased, or a restore point, rests on the version."""
    return bool(fetch_rows(select(TemplateVersion.id).filter_by(id=version.id).where(_NEEDED)))


def delete_unused() -> None:
    """Deletes the copies of deleted versions on which nothing rests any longer."""
    has_copies = TemplateVersion.copies.any(ImageCopy.state != ImageState.DELETED)
    unused = select(TemplateVersion).filter_by(state=ImageState.DELETED).where(has_copies, ~_NEEDED)
    if fetch_all(unused):
        with writing():
            for version in fetch_all(unused):
                _delete_copies(version)


def _delete_copies(version: TemplateVersion) -> None:
    readers = dict(reversed(sources_of(version)))
    for copy in version.copies:
        if not copy.adopted and copy.state is not ImageState.UPLOADING:
            node = readers.get(copy, copy.node)
            storage_pools.schedule_now(Task(kind=TaskKind.DELETE_IMAGE, copy_id=copy.id, node=node))
        copy.state = ImageState.DELETED
