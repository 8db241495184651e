"""Uploads, adopts and deletes the ISOs from which systems and drivers are installed."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import IO

from sqlalchemy import select

from bookables import clock
from bookables.core.i18n import _
from bookables.core.messages import Message
from bookables.db import after_commit, db, fetch_all, require_writing, writing
from bookables.errors import Conflict, Invalid, NotFound, raise_if_invalid
from bookables.models.desktops import Desktop
from bookables.models.isos import Iso
from bookables.models.people import User
from bookables.models.tasks import Task, TaskKind
from bookables.models.templates import ImageState
from bookables.services.base import events, permissions
from bookables.services.base.site import get_site
from bookables.services.storage import images, staged_uploads, storage_pools, templates
from bookables.services.storage.storage_pools import DiskLocation
from bookables.settings import current_settings
from hypervisor.errors import BadImage
from hypervisor.images import check_iso
from hypervisor.model import BaseImage


def all_isos(actor: User) -> Sequence[Iso]:
    templates.require_author(actor)
    return fetch_all(select(Iso).where(Iso.state != ImageState.DELETED).order_by(Iso.name, Iso.id))


def get_iso(actor: User, iso_id: int) -> Iso:
    permissions.require_admin(actor)
    iso = db.session.get(Iso, iso_id)
    if iso is None or iso.state is ImageState.DELETED:
        raise NotFound(_("There is no such ISO."))
    return iso


def staged_file(iso: Iso) -> Path:
    return current_settings().home / "uploads" / f"{iso.id}.iso"


def volume_of(iso: Iso) -> BaseImage:
    name = iso.adopted_volume or f"bookables-{get_site().key}-iso-{iso.id}.iso"
    return BaseImage(DiskLocation.of(iso).pool_name(), name)


def in_drives_of(desktop: Desktop) -> list[Iso | None]:
    """Returns what each CD drive holds. A disc that the desktop's node cannot read is left out."""
    found = (db.session.get(Iso, key) if key else None for key in desktop.disc_ids)
    return [iso if iso and is_usable_on(iso, DiskLocation.of(desktop)) else None for iso in found]


def is_usable_on(iso: Iso, location: DiskLocation) -> bool:
    return iso.state is ImageState.READY and DiskLocation.of(iso).is_reached_from(location.node)


def desktops_holding(iso: Iso) -> list[Desktop]:
    with_drives = select(Desktop.id, Desktop.disc_ids).filter_by(deleted_at=None)
    rows = db.session.execute(with_drives).all()
    return [db.session.get_one(Desktop, key) for key, disc_ids in rows if iso.id in disc_ids]


def adopt(actor: User, node: str | None, pool: str, volume: str) -> Iso:
    """Adds an ISO that is already in a storage pool. A worker then checks that it is one."""
    permissions.require_admin(actor)
    with writing():
        raise_if_invalid({"volume": storage_pools.name_problem(volume)})
        if volume.startswith("bookables-"):
            raise Invalid({"volume": _("That belongs to a desktop or a template, and may change.")})
        location = images.find_location(node, pool)
        for other in all_isos(actor):
            same = other.adopted_volume == volume and DiskLocation.of(other).same_as(location)
            if same and other.state is not ImageState.FAILED:
                raise Invalid({"volume": _("That ISO has been added already.")})
        iso = _add(actor, volume, location, ImageState.PREPARING)
        iso.adopted_volume = volume
        _prepare(iso)
        return iso


def begin_upload(actor: User, name: str, size: int, node: str | None, pool: str | None) -> Iso:
    """Adds an ISO that waits for its file, which `receive` then takes in parts."""
    permissions.require_admin(actor)
    with writing():
        staged_uploads.check_announced(name, size)
        iso = _add(actor, name, images.find_location(node, pool), ImageState.UPLOADING)
        iso.size = size
        return iso


def received(iso: Iso) -> int:
    is_uploading = iso.state is ImageState.UPLOADING
    return staged_uploads.received(staged_file(iso)) if is_uploading else iso.size or 0


def receive(actor: User, iso_id: int, offset: int, body: IO[bytes]) -> Iso:
    """Stores one part of an upload, which may be a part that was sent before."""
    iso = get_iso(actor, iso_id)
    if iso.state is not ImageState.UPLOADING:
        # The client did not get the answer to its last part, and has sent that part again.
        return iso
    size = iso.size or 0
    with staged_uploads.locked(staged_file(iso)) as file:
        if iso.state is not ImageState.UPLOADING:
            raise Conflict(_("This upload is over."))
        header, is_whole = staged_uploads.append(file, offset, size, body)
        try:
            if header:
                check_iso(header)
        except BadImage as error:
            delete(actor, iso_id)
            raise Invalid({"file": str(error)}) from None
        if is_whole:
            with writing():
                if iso.state is ImageState.UPLOADING:
                    _prepare(iso)
    return iso


def delete(actor: User, iso_id: int) -> None:
    with writing():
        iso = get_iso(actor, iso_id)
        if holding := desktops_holding(iso):
            raise Conflict(
                _(
                    "%(iso)s is in a drive of %(desktop)s. Eject it first.",
                    iso=iso.name,
                    desktop=holding[0].name,
                )
            )
        _discard(actor, iso)


def delete_stalled_since(moment: datetime) -> None:
    """Deletes the uploads of which nothing has arrived since that moment."""
    for iso in fetch_all(select(Iso).filter_by(state=ImageState.UPLOADING)):
        if staged_uploads.last_progress(staged_file(iso), iso.created_at) <= moment:
            with writing():
                if iso.state is ImageState.UPLOADING:
                    _discard(None, iso)


def fail(iso: Iso, cause: str) -> None:
    """Marks the ISO as unusable, and erases what there is of it."""
    require_writing()
    if iso.state is ImageState.PREPARING:
        _erase(iso)
        iso.state, iso.error = ImageState.FAILED, cause


def _add(actor: User, name: str, location: DiskLocation, state: ImageState) -> Iso:
    iso = Iso(
        name=name, node=location.node, pool=location.pool, state=state, created_at=clock.now()
    )
    db.session.add(iso)
    db.session.flush()
    events.log(actor, Message("storage_event.iso_added", name=name))
    return iso


def _prepare(iso: Iso) -> None:
    iso.state = ImageState.PREPARING
    storage_pools.schedule_now(Task(kind=TaskKind.COPY_ISO, iso_id=iso.id, node=iso.node))


def _discard(actor: User | None, iso: Iso) -> None:
    _erase(iso)
    iso.state = ImageState.DELETED
    events.log(actor, Message("storage_event.iso_deleted", name=iso.name))


def _erase(iso: Iso) -> None:
    staged, volume = staged_file(iso), volume_of(iso)
    after_commit(lambda: staged.unlink(missing_ok=True))
    if iso.state in (ImageState.PREPARING, ImageState.READY) and not iso.adopted_volume:
        names = [[volume.pool, volume.volume]]
        storage_pools.schedule_now(
            Task(kind=TaskKind.ERASE_VOLUMES, iso_id=iso.id, node=iso.node, volumes=names)
        )
