"""Streams files to and from a guest.

Several SFTP requests are kept in flight, so a transfer does not wait for each answer. Their number
is fixed, so it takes the same memory whatever the size of the file and the speed of either side.
"""

import asyncio
import posixpath
import secrets
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress

from asyncssh import SFTPAttrs, SFTPClientFile, SFTPOpUnsupported
from babel.numbers import get_decimal_symbol
from jinja2.filters import do_filesizeformat

from bookables.core.i18n import _, current_language
from bookables.errors import BookablesError, Conflict
from bookables.services.remote.guest_files import (
    UPLOAD_PREFIX,
    DiskFull,
    Entry,
    GuestFiles,
    Kind,
    NameTaken,
    quoted,
)
from bookables.services.remote.guest_ssh import BadAnswer, in_background

BLOCK_BYTES = 128 * 1024
_IN_FLIGHT = 16
# An upload is flushed to the guest's disk this often, so that no single flush takes too long.
_FLUSH_BYTES = 128 * 2**20


def size_in_words(size: int) -> str:
    english = do_filesizeformat(size, binary=True).replace("Bytes", "bytes").replace(".0 ", " ")
    return english.replace(".", get_decimal_symbol(current_language.get()))


@asynccontextmanager
async def reading(files: GuestFiles, entry: Entry) -> AsyncIterator[AsyncIterator[bytes]]:
    """Opens a file, and gives its blocks. They add up to exactly `entry.size`, or else raise."""
    if entry.kind is not Kind.FILE:
        raise Conflict(
            _("%(name)s is a pipe, a socket or a device, and not a file.", name=quoted(entry.path))
        )
    handle = await files.ask(files.sftp.open(entry.path, "rb", block_size=0), entry.path)
    try:
        async with aclosing(_blocks_of(files, handle, entry)) as blocks:
            yield blocks
    finally:
        in_background(handle.close())


async def check_upload(
    files: GuestFiles, path: bytes, size: int, *, replace: bool = False
) -> Entry | None:
    """Raises if the upload is bound to fail. Returns what it would replace, if anything."""
    old, space = await asyncio.gather(
        files.find(path, follow=False), files.space(posixpath.dirname(path))
    )
    if old and old.kind is Kind.FOLDER:
        raise Conflict(_("A folder is already named %(name)s.", name=quoted(path)))
    if old and not replace:
        raise NameTaken(_("%(name)s already exists.", name=quoted(path)))
    if space and size > space[0]:
        raise DiskFull(
            _(
                "The desktop's disk is too full. %(name)s needs %(size)s, and %(free)s is free.",
                name=quoted(path),
                size=size_in_words(size),
                free=size_in_words(space[0]),
            )
        )
    return old


async def upload(
    files: GuestFiles, path: bytes, size: int, body: AsyncIterable[bytes], *, replace: bool = False
) -> None:
    """Saves the body as a file, which gets its name only once it is whole and on the disk."""
    old = await check_upload(files, path, size, replace=replace)
    folder, sftp = posixpath.dirname(path), files.sftp
    await files.ensure_folder(folder)
    temporary = posixpath.join(folder, UPLOAD_PREFIX + secrets.token_hex(8).encode())
    attrs = SFTPAttrs(permissions=old.permissions if old and old.kind is Kind.FILE else None)
    handle = None
    try:
        async with files.explaining_full_disk(folder):
            handle = await files.ask(sftp.open(temporary, "xb", attrs, block_size=0), path)
            if await _write(files, handle, path, body) != size:
                raise Conflict(_("%(name)s did not arrive whole.", name=quoted(path)))
            if attrs.permissions is not None:
                # Some file systems have no permissions to set.
                with suppress(Conflict):
                    await files.ask(handle.setstat(attrs), path)
            await files.ask(handle.close(), path)
            if old:
                await files.ask(sftp.posix_rename(temporary, path), path)
            else:
                await files.rename(temporary, path)
    except BaseException:
        in_background(_discard(files, handle, temporary))
        raise


async def _blocks_of(
    files: GuestFiles, handle: SFTPClientFile, entry: Entry
) -> AsyncGenerator[bytes, None]:
    async def read(offset: int, length: int) -> bytes:
        block = b""
        while len(block) < length:
            more: bytes = await handle.read(length - len(block), offset + len(block))
            if not more:
                raise Conflict(
                    _("%(name)s became shorter while it was being read.", name=quoted(entry.path))
                )
            block += more
        if len(block) > length:
            raise BadAnswer(_("The desktop's SSH server sent more than it was asked for."))
        return block

    step = min(BLOCK_BYTES, files.sftp.limits.max_read_len)
    pending = deque[asyncio.Task[bytes]]()
    try:
        for offset in range(0, entry.size, step):
            pending.append(in_background(read(offset, min(step, entry.size - offset))))
            if len(pending) == _IN_FLIGHT:
                yield await files.ask(pending.popleft(), entry.path)
        while pending:
            yield await files.ask(pending.popleft(), entry.path)
    finally:
        for task in pending:
            task.cancel()


async def _write(
    files: GuestFiles, handle: SFTPClientFile, path: bytes, body: AsyncIterable[bytes]
) -> int:
    """Writes the body through to the disk, and returns its size."""

    async def flush() -> None:
        with suppress(SFTPOpUnsupported):
            await handle.fsync()

    step = min(BLOCK_BYTES, files.sftp.limits.max_write_len)
    pending = deque[asyncio.Task[object]]()
    written = flushed = 0
    try:
        async for chunk in body:
            for start in range(0, len(chunk), step):
                block = chunk[start : start + step]
                await files.login.drain()
                pending.append(in_background(handle.write(block, written)))
                written += len(block)
                if written - flushed >= _FLUSH_BYTES:
                    pending.append(in_background(flush()))
                    flushed = written
                while len(pending) >= _IN_FLIGHT:
                    await files.ask(pending.popleft(), path)
        while pending:
            await files.ask(pending.popleft(), path)
        await files.ask(flush(), path)
    finally:
        for task in pending:
            task.cancel()
    return written


async def _discard(files: GuestFiles, handle: SFTPClientFile | None, temporary: bytes) -> None:
    with suppress(BookablesError):
        if handle:
            await files.ask(handle.close(), temporary)
    await files.ask(files.sftp.remove(temporary), temporary)
