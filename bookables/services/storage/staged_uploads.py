"""Receives a large file in parts, and keeps it on the server until a worker copies it to a pool."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import IO

from bookables import clock
from bookables.core import max_lengths
from bookables.core.i18n import _, format_number
from bookables.core.text import number_problem, text_problem
from bookables.db import stop_reading
from bookables.errors import Conflict, Invalid, raise_if_invalid
from bookables.settings import current_settings
from hypervisor.images import HEADER_BYTES

LARGEST_UPLOAD = 2**42
# An upload must leave this many bytes free, because the database is on the same disk.
_RESERVED_BYTES = 2**29


def check_announced(name: str, size: int) -> None:
    """Refuses an upload by its name and size, before any of it is sent."""
    raise_if_invalid({"file_name": text_problem(name, max_lengths.EXTERNAL_NAME)})
    raise_if_invalid(
        {"size": number_problem(size, 1, LARGEST_UPLOAD) if size else _("The file is empty.")}
    )
    if size > (room := shutil.disk_usage(current_settings().home).free - _RESERVED_BYTES):
        raise Conflict(
            _(
                "The server has room for an upload of %(room)s MiB. "
                "Copy the file into a storage pool and adopt it instead.",
                room=format_number(max(room, 0) >> 20),
            )
        )


def received(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def last_progress(path: Path, begun_at: datetime) -> datetime:
    """Returns when the last bytes arrived, by the site's clock."""
    try:
        return max(begun_at, datetime.fromtimestamp(path.stat().st_mtime, UTC))
    except FileNotFoundError:
        return begun_at


@contextmanager
def locked(path: Path) -> Iterator[IO[bytes]]:
    """Opens the file for one part at a time. Rows are read afresh inside the block."""
    stop_reading()
    path.parent.mkdir(exist_ok=True)
    path.touch()
    with path.open("r+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield file


def append(file: IO[bytes], offset: int, size: int, body: IO[bytes]) -> tuple[bytes | None, bool]:
    """Writes the body at `offset`, in place of anything after it.

    Returns the file's header once that has arrived, so that a wrong file can be refused before the
    rest is sent, and whether the whole file is there.
    """
    stop_reading()
    have = file.seek(0, os.SEEK_END)
    if not 0 <= offset <= have:
        raise Conflict(
            _("The server has %(have)s bytes of this upload. Go on from there.", have=have)
        )
    try:
        file.truncate(file.seek(offset))
        while data := body.read(2**20):
            if file.tell() + len(data) > size:
                file.truncate(offset)
                raise Invalid(
                    {
                        "file": _(
                            "That is more than the %(size)s bytes announced.",
                            size=format_number(size),
                        )
                    }
                )
            file.write(data)
        file.flush()
    except OSError as error:
        raise Conflict(
            _("The server cannot store the upload: %(error)s.", error=error.strerror)
        ) from error
    end, now = file.tell(), clock.now().timestamp()
    os.utime(file.fileno(), (now, now))
    file.seek(0)
    return file.read(HEADER_BYTES) if end >= min(size, HEADER_BYTES) else None, end == size
