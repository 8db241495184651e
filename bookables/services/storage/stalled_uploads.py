"""Notices uploads of images whose sender has gone, and deletes them in the end."""

from datetime import datetime, timedelta

from sqlalchemy import select

from bookables import clock
from bookables.core.messages import Message
from bookables.db import fetch_all, writing
from bookables.models.templates import ImageState, TemplateVersion
from bookables.services.base import events
from bookables.services.storage import image_copies, isos, staged_uploads

STALLED_AFTER = timedelta(minutes=2)
# A program can resume its upload for this long.
DELETED_AFTER = timedelta(days=1)


def stalled_since(version: TemplateVersion) -> datetime | None:
    """Returns when the last bytes arrived, if the version's upload has stopped making progress."""
    if version.state is not ImageState.UPLOADING:
        return None
    last = staged_uploads.last_progress(image_copies.staged_file(version), version.created_at)
    return last if clock.now() - last >= STALLED_AFTER else None


def delete_abandoned() -> None:
    """Deletes each version whose upload has been stalled for `DELETED_AFTER`, with its file."""
    uploading = select(TemplateVersion).filter_by(state=ImageState.UPLOADING)
    for version in filter(_is_abandoned, fetch_all(uploading)):
        with writing():
            if _is_abandoned(version):
                image_copies.discard(version)
                values = {"number": version.number, "template": version.template.name}
                events.log(None, Message("storage_event.upload_abandoned", **values))
    isos.delete_stalled_since(clock.now() - DELETED_AFTER)


def _is_abandoned(version: TemplateVersion) -> bool:
    since = stalled_since(version)
    return since is not None and clock.now() - since >= DELETED_AFTER
