"""Browses and changes a guest's files over SFTP, as the desktop's owner."""

import asyncio
import posixpath
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Iterator
from contextlib import aclosing, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import TypeVar

import asyncssh
from asyncssh import SFTPAttrs, SFTPError

from bookables.core.file_names import MAX_PATH_BYTES, is_one_part, shown
from bookables.core.i18n import _, format_number
from bookables.errors import BookablesError, Conflict, Forbidden, NotFound
from bookables.services.remote import guest_ssh
from bookables.services.remote.gateway import Visit
from bookables.services.remote.guest_ssh import BadAnswer, GuestLogin, in_background

T = TypeVar("T")

MOST_LISTED = 20_000
MOST_IN_TREE = 50_000
# An upload is written under a name that begins with this, until it is whole.
UPLOAD_PREFIX = b".bookables-upload-"
_ABANDONED_SECONDS = 3600
# The counts alone would not bound memory, because a guest can make each path very long.
_MOST_BYTES_OF_PATHS = 8 * 2**20
_TREE_SECONDS = 120
_MOST_LINKS_FOLLOWED = 256
_REMOVALS_AT_ONCE = 64


class Kind(StrEnum):
    FILE = "file"
    FOLDER = "folder"
    LINK = "link"
    # A pipe, a socket or a device. Opening one could block for ever, or never reach an end.
    SPECIAL = "special"


_KINDS = {
    asyncssh.FILEXFER_TYPE_REGULAR: Kind.FILE,
    asyncssh.FILEXFER_TYPE_DIRECTORY: Kind.FOLDER,
    asyncssh.FILEXFER_TYPE_SYMLINK: Kind.LINK,
}


class NameTaken(Conflict):
    """A file already has this name."""


class DiskFull(Conflict):
    """The guest's disk has no room for what was sent."""


@dataclass(frozen=True, slots=True)
class Entry:
    """A file, a folder or anything else that has a name in a folder."""

    path: bytes
    kind: Kind
    size: int
    # The time of the last change, in seconds since 1970.
    modified: int
    permissions: int
    # Whether the other fields describe what a symbolic link points to.
    linked: bool = False

    @classmethod
    def of(cls, path: bytes, attrs: SFTPAttrs) -> "Entry":
        kind = _KINDS.get(attrs.type, Kind.SPECIAL)
        return cls(path, kind, attrs.size or 0, attrs.mtime or 0, (attrs.permissions or 0) & 0o777)

    @property
    def name(self) -> bytes:
        return posixpath.basename(self.path)


@dataclass(frozen=True)
class Listing:
    entries: list[Entry]
    # This is false if the folder holds more than could be listed.
    complete: bool


@dataclass(frozen=True)
class Tree:
    """All that is under a folder, with each folder ahead of its contents. No link is followed."""

    root: bytes
    entries: list[Entry]
    # The reason for each folder that could not be listed.
    unread: dict[bytes, str]


class GuestFiles:
    """Every method raises a `BookablesError` that says what went wrong, and none waits for ever."""

    def __init__(self, login: GuestLogin, sftp: asyncssh.SFTPClient) -> None:
        self.login, self.sftp = login, sftp

    @classmethod
    async def of(cls, visit: Visit) -> "GuestFiles":
        login = await guest_ssh.login_of(visit)
        return cls(login, await login.sftp())

    async def ask(self, request: Awaitable[T], path: bytes) -> T:
        """Waits for the answer to an SFTP request about the path."""

        async def answer() -> T:
            return await request

        # The request has a task of its own, because some wait for the guest even when cancelled.
        task = in_background(answer())
        try:
            with guest_ssh.as_guest_errors(), _as_file_errors(path):
                if not (await asyncio.wait([task], timeout=guest_ssh.ANSWER_SECONDS))[0]:
                    self.login.give_up_on(self.sftp)
                    raise TimeoutError
                return task.result()
        finally:
            task.cancel()

    async def resolve(self, path: bytes) -> bytes:
        """Returns the absolute path. A relative one starts at the home folder."""
        if path.startswith(b"/"):
            return posixpath.normpath(b"/" + path.lstrip(b"/"))
        home = await self.ask(self.sftp.realpath(b"."), b"~")
        if not isinstance(home, bytes) or len(home) > MAX_PATH_BYTES:
            raise BadAnswer(_("The desktop's SSH server did not name a home folder."))
        return posixpath.normpath(posixpath.join(b"/", home, path))

    async def entry(self, path: bytes, *, follow: bool = True) -> Entry:
        return Entry.of(path, await self.ask(self.sftp.stat(path, follow_symlinks=follow), path))

    async def find(self, path: bytes, *, follow: bool = True) -> Entry | None:
        """Does the same as `entry`, but returns None if nothing has that name."""
        with suppress(NotFound):
            return await self.entry(path, follow=follow)
        return None

    async def space(self, path: bytes) -> tuple[int, int] | None:
        """Returns the free and the total bytes of the path's disk, if the guest tells them."""
        with suppress(Conflict, Forbidden, NotFound):
            disk = await self.ask(self.sftp.statvfs(path), path)
            # A file system in memory can report no size at all.
            if disk.blocks:
                return disk.bavail * disk.frsize, disk.blocks * disk.frsize
        return None

    async def listing(self, folder: bytes) -> Listing:
        """Lists a folder for its owner to browse, and removes abandoned uploads from it."""
        if (await self.entry(folder)).kind is not Kind.FOLDER:
            raise Conflict(_("%(name)s is not a folder.", name=quoted(folder)))
        found = await self.ask(self._read_folder(folder, MOST_LISTED), folder)
        links = [entry for entry in found.entries if entry.kind is Kind.LINK]
        targets = await asyncio.gather(*map(self._target_of, links[:_MOST_LINKS_FOLLOWED]))
        entries = {entry.path: entry for entry in (*found.entries, *targets)}
        for entry in found.entries:
            if entry.name.startswith(UPLOAD_PREFIX) and entry.kind is Kind.FILE:
                del entries[entry.path]
                # An upload cannot clean up after itself when its desktop stops.
                if time.time() - entry.modified > _ABANDONED_SECONDS:
                    in_background(self.remove(entry))
        return Listing(list(entries.values()), found.complete)

    async def tree(self, root: bytes, most: int = MOST_IN_TREE) -> Tree:
        """Lists everything under a folder. Raises `Conflict` if that is more than `most` things."""
        tree, folders, weight = Tree(root, [], {}), deque([root]), 0
        deadline = time.monotonic() + _TREE_SECONDS
        while folders:
            folder = folders.popleft()
            try:
                found = await self.ask(self._read_folder(folder, most - len(tree.entries)), folder)
            except (Conflict, Forbidden, NotFound) as error:
                if folder == root:
                    raise
                tree.unread[folder] = str(error)
                continue
            weight += sum(len(entry.path) for entry in found.entries)
            if not found.complete or weight > _MOST_BYTES_OF_PATHS:
                raise Conflict(
                    _(
                        "%(name)s holds too much. The limit is %(most)s files and folders.",
                        name=quoted(root),
                        most=format_number(most),
                    )
                )
            if time.monotonic() > deadline:
                raise Conflict(
                    _(
                        "%(name)s could not be listed in %(seconds)s s.",
                        name=quoted(root),
                        seconds=_TREE_SECONDS,
                    )
                )
            tree.entries.extend(found.entries)
            folders.extend(entry.path for entry in found.entries if entry.kind is Kind.FOLDER)
        return tree

    async def make_folder(self, path: bytes) -> None:
        await self._require_free(path)
        async with self.explaining_full_disk(posixpath.dirname(path)):
            await self.ask(self.sftp.mkdir(path), path)

    async def ensure_folder(self, path: bytes) -> None:
        """Makes the folder and those above it, unless they exist."""
        found = await self.find(path)
        if found is None and path != b"/":
            await self.ensure_folder(posixpath.dirname(path))
            try:
                return await self.make_folder(path)
            except Conflict:
                # Another upload may have just made it.
                if (found := await self.find(path)) is None:
                    raise
        if found is None or found.kind is not Kind.FOLDER:
            raise Conflict(_("%(name)s is not a folder.", name=quoted(path)))
        return None

    async def rename(self, path: bytes, new_path: bytes) -> None:
        """Never replaces what has the new name."""
        await self._require_free(new_path)
        await self.ask(self.sftp.rename(path, new_path), path)

    async def delete(self, path: bytes) -> None:
        """Deletes a file, a link, or a folder with all that it holds."""
        if (await self.resolve(b"") + b"/").startswith(path.rstrip(b"/") + b"/"):
            raise Conflict(_("Your home folder cannot be deleted."))
        top = await self.entry(path, follow=False)
        inside = (await self.tree(path)).entries if top.kind is Kind.FOLDER else []
        others = [entry for entry in inside if entry.kind is not Kind.FOLDER]
        for start in range(0, len(others), _REMOVALS_AT_ONCE):
            await asyncio.gather(*map(self.remove, others[start : start + _REMOVALS_AT_ONCE]))
        for entry in reversed([top, *(each for each in inside if each.kind is Kind.FOLDER)]):
            await self.remove(entry)

    async def remove(self, entry: Entry) -> None:
        remove = self.sftp.rmdir if entry.kind is Kind.FOLDER else self.sftp.remove
        with suppress(NotFound):
            await self.ask(remove(entry.path), entry.path)

    @asynccontextmanager
    async def explaining_full_disk(self, folder: bytes) -> AsyncIterator[None]:
        """Raises `DiskFull` if that is why a write failed, since SFTP itself gives no reason."""
        try:
            yield
        except _Failed:
            space = await self.space(folder)
            if space and space[0] < 2**20:
                raise DiskFull(_("The desktop's disk is full.")) from None
            raise

    async def _require_free(self, path: bytes) -> None:
        if await self.find(path, follow=False):
            raise NameTaken(_("%(name)s already exists.", name=quoted(path)))

    async def _target_of(self, link: Entry) -> Entry:
        with suppress(BookablesError):
            return replace(await self.entry(link.path), linked=True)
        return link

    async def _read_folder(self, folder: bytes, most: int) -> Listing:
        entries: dict[bytes, Entry] = {}
        weight = 0
        async with aclosing(self.sftp.scandir(folder)) as names:  # type: ignore[type-var]
            async for found in names:
                name = found.filename
                if name in (b".", b".."):
                    continue
                if not isinstance(name, bytes) or not is_one_part(name):
                    raise BadAnswer(
                        _("The desktop's SSH server listed a name that no file can have.")
                    )
                path = posixpath.join(folder, name)
                weight += len(path)
                if len(entries) == most or weight > _MOST_BYTES_OF_PATHS:
                    return Listing(list(entries.values()), complete=False)
                entries[path] = Entry.of(path, found.attrs)
        return Listing(list(entries.values()), complete=True)


class _Failed(Conflict):
    """The guest refused a request without saying why."""


def last_part(path: bytes) -> str:
    return shown(posixpath.basename(path) or path)[:255]


def quoted(path: bytes) -> str:
    """Returns the last part of a path, as a message names it."""
    return _("“%(name)s”", name=last_part(path))


@contextmanager
def _as_file_errors(path: bytes) -> Iterator[None]:
    try:
        yield
    except asyncssh.SFTPNoSuchFile:
        raise NotFound(_("%(name)s does not exist.", name=quoted(path))) from None
    except asyncssh.SFTPPermissionDenied:
        raise Forbidden(
            _("The desktop's account has no permission for %(name)s.", name=quoted(path))
        ) from None
    except (asyncssh.SFTPConnectionLost, asyncssh.SFTPNoConnection, asyncssh.SFTPBadMessage):
        raise
    except SFTPError:
        raise _Failed(
            _(
                "The desktop could not do that with %(name)s. "
                "Its disk may be read-only, over its quota, or faulty.",
                name=quoted(path),
            )
        ) from None
