"""Stores an uploaded file between its preview and its import."""

from collections.abc import Mapping
from datetime import timedelta
from typing import IO

from sqlalchemy import delete, select

from bookables import clock
from bookables.core.i18n import N_, _, translate
from bookables.db import db, writing
from bookables.errors import BadFile, NotFound
from bookables.models.people import User
from bookables.models.uploads import Upload

MAX_FILE_BYTES = 10_000_000
TOO_LARGE = N_("The file is larger than 10 MB.")
KEPT_FOR = timedelta(hours=2)


def read(file: IO[bytes]) -> bytes:
    """Reads the whole file, and refuses one that is larger than `MAX_FILE_BYTES`."""
    data = bytearray()
    # A request's stream may return fewer bytes than were requested.
    while chunk := file.read(1 << 20):
        data += chunk
        if len(data) > MAX_FILE_BYTES:
            raise BadFile(translate(TOO_LARGE))
    return bytes(data)


def keep(user: User, purpose: str, name: str, data: bytes, options: Mapping[str, object]) -> int:
    """Stores the file and returns its id.

    It replaces the user's earlier file for the same purpose. Expired files are deleted too.
    """
    now = clock.real_now()
    with writing():
        earlier = (Upload.user_id == user.id) & (Upload.purpose == purpose)
        db.session.execute(delete(Upload).where(earlier | (Upload.expires_at <= now)))
        upload = Upload(
            user_id=user.id,
            purpose=purpose,
            name="".join(filter(str.isprintable, name))[:120],
            data=data,
            options=dict(options),
            expires_at=now + KEPT_FOR,
        )
        db.session.add(upload)
        db.session.flush()
        return upload.id


def get(user: User, purpose: str, upload_id: int) -> Upload:
    query = select(Upload).filter_by(id=upload_id, user_id=user.id, purpose=purpose)
    if upload := db.session.scalar(query.where(Upload.expires_at > clock.real_now())):
        return upload
    raise NotFound(_("That file is no longer here: it was imported, replaced or left too long."))


def set_options(user: User, purpose: str, upload_id: int, options: Mapping[str, object]) -> None:
    with writing():
        get(user, purpose, upload_id).options = dict(options)


def discard(upload_id: int) -> None:
    with writing():
        db.session.execute(delete(Upload).filter_by(id=upload_id))
