"""Packs guests' folders into a ZIP archive, which is sent as it is written.

No name that a guest gives is used as it is, so the archive holds no path outside itself.
"""

import posixpath
import stat
import zipfile
from collections.abc import AsyncIterable, Awaitable, Callable
from datetime import datetime, tzinfo

from bookables.core.file_names import numbered, portable, shown
from bookables.core.i18n import N_, translate
from bookables.errors import Conflict, Forbidden, NotFound
from bookables.services.remote import file_transfers
from bookables.services.remote.guest_files import UPLOAD_PREFIX, Entry, GuestFiles, Kind, Tree

Send = Callable[[bytes], Awaitable[None]]

LEFT_OUT_NAME = N_("Left out.txt")
# A ZIP archive can only hold times from 1980 to 2107, and names of up to 65,535 bytes.
_EARLIEST, _LATEST = 315_705_600, 4_300_000_000
_LONGEST_PATH_BYTES = 4096
_REASONS = {
    Kind.LINK: N_("It is a symbolic link."),
    Kind.SPECIAL: N_("It is a pipe, a socket or a device."),
}


class _Unsent:
    """What `zipfile` has written since the last send. It cannot seek, so `zipfile` never tries."""

    def __init__(self) -> None:
        self.parts: list[bytes] = []

    def write(self, data: bytes) -> int:
        self.parts.append(data)
        return len(data)

    def flush(self) -> None:
        """Does nothing, because the archive sends the parts."""

    def close(self) -> None:
        """Does nothing, because there is no file."""


class Archive:
    """Until `finish` has sent its index, no program takes the archive for a whole one.

    Nothing is compressed, since that would take the processor from everyone's streams.
    """

    def __init__(self, send: Send, zone: tzinfo) -> None:
        self._send, self._zone = send, zone
        self._unsent = _Unsent()
        self._zip = zipfile.ZipFile(self._unsent, "w")
        # The paths that are in use, each with the last number that was tried for its namesakes.
        self._taken: dict[str, int] = {}

    def new_path(self, folder: str, name: bytes) -> str:
        """Returns a safe path in one of the archive's folders, which differs from all others even
        where case is ignored. The archive's top is "".
        """
        path = wanted = posixpath.join(folder, portable(name))
        while path.casefold() in self._taken:
            self._taken[wanted.casefold()] += 1
            path = numbered(wanted, self._taken[wanted.casefold()])
        self._taken[path.casefold()] = 1
        return path

    def lay_out(self, tree: Tree, folder: str) -> dict[bytes, str]:
        """Returns the path in the archive's folder for each of the tree's files and folders."""
        paths = {tree.root: folder}
        for entry in contents_of(tree):
            paths[entry.path] = self.new_path(paths[posixpath.dirname(entry.path)], entry.name)
        return paths

    async def add_folder(self, path: str, modified: float) -> None:
        self._zip.writestr(self._info(f"{path}/", modified, stat.S_IFDIR | 0o755), b"")
        await self._flush()

    async def add_file(self, path: str, entry: Entry, blocks: AsyncIterable[bytes]) -> None:
        permissions = 0o755 if entry.permissions & stat.S_IXUSR else 0o644
        info = self._info(path, entry.modified, stat.S_IFREG | permissions)
        # From the size, `zipfile` knows whether the file needs ZIP64.
        info.file_size = entry.size
        with self._zip.open(info, "w") as member:
            async for block in blocks:
                member.write(block)
                await self._flush()

    def add_text(self, path: str, lines: list[str], modified: float) -> None:
        text = "".join(f"{line}\n" for line in lines)
        self._zip.writestr(self._info(path, modified, stat.S_IFREG | 0o644), text)

    async def finish(self) -> None:
        self._zip.close()
        await self._flush()

    def _info(self, path: str, modified: float, mode: int) -> zipfile.ZipInfo:
        moment = datetime.fromtimestamp(min(max(modified, _EARLIEST), _LATEST), self._zone)
        info = zipfile.ZipInfo(path, moment.timetuple()[:6])
        info.external_attr = mode << 16
        return info

    async def _flush(self) -> None:
        data = b"".join(self._unsent.parts)
        self._unsent.parts.clear()
        await self._send(data)


def contents_of(tree: Tree) -> list[Entry]:
    """Returns the tree's files and folders that belong in an archive."""
    return [entry for entry in tree.entries if not _reason_to_leave_out(entry)]


def left_out_of(tree: Tree) -> dict[bytes, str]:
    """Returns the reason for each of the tree's paths that `contents_of` lacks or leaves empty."""
    reasons = {entry.path: _reason_to_leave_out(entry) for entry in tree.entries}
    return {path: reason for path, reason in reasons.items() if reason} | tree.unread


def lines_about(root: bytes, left_out: dict[bytes, str]) -> list[str]:
    inside = {path[len(root) :].lstrip(b"/"): reason for path, reason in left_out.items()}
    return [f"{shown(path)}: {translate(reason)}" for path, reason in inside.items()]


async def send_folder(files: GuestFiles, tree: Tree, archive: Archive, now: datetime) -> None:
    """Sends one folder. Whatever cannot be read is named in a text file beside it."""
    note = archive.new_path("", translate(LEFT_OUT_NAME).encode())
    top = archive.new_path("", posixpath.basename(tree.root))
    paths, left_out = archive.lay_out(tree, top), left_out_of(tree)
    await archive.add_folder(top, now.timestamp())
    for entry in contents_of(tree):
        if entry.kind is Kind.FOLDER:
            await archive.add_folder(paths[entry.path], entry.modified)
            continue
        opened = False
        try:
            # The file may have changed while those before it were sent.
            current = await files.entry(entry.path, follow=False)
            async with file_transfers.reading(files, current) as blocks:
                opened = True
                await archive.add_file(paths[entry.path], current, blocks)
        except (Conflict, Forbidden, NotFound) as error:
            # Part of the file has been sent and cannot be taken back, so the whole archive fails.
            if opened:
                raise
            left_out[entry.path] = str(error)
    if left_out:
        archive.add_text(note, lines_about(tree.root, left_out), now.timestamp())
    await archive.finish()


def _reason_to_leave_out(entry: Entry) -> str | None:
    if len(entry.path) > _LONGEST_PATH_BYTES:
        return N_("Its path is too long.")
    if entry.kind is Kind.FILE and entry.name.startswith(UPLOAD_PREFIX):
        return N_("It is an unfinished upload.")
    return _REASONS.get(entry.kind)
